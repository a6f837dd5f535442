package proxy

import (
	"bytes"
	"context"
	"hash/maphash"
	"io"
	"net/http"

	"golang.org/x/sync/semaphore"

	"github.com/pvegate/pvegate/internal/pve"
)

const (
	// smallBody is the least that a write counts for, since any that is in progress takes memory.
	smallBody = 2 << 10
	// allBodies bounds the bodies that are in memory at once, and callersBodies those
	// of one user and its tokens. Parsed and sealed, a body takes several times its size.
	allBodies, callersBodies = 8 << 20, 2 << 20
	// shares is how many groups the callers fall into.
	shares = 256
)

// budget makes writes wait their turn for memory.
type budget struct {
	all      *semaphore.Weighted
	byCaller [shares]*semaphore.Weighted
	seed     maphash.Seed
}

func newBudget() *budget {
	b := &budget{all: semaphore.NewWeighted(allBodies), seed: maphash.MakeSeed()}
	for i := range b.byCaller {
		b.byCaller[i] = semaphore.NewWeighted(callersBodies)
	}
	return b
}

func (b *budget) shareOf(caller string) *semaphore.Weighted {
	return b.byCaller[maphash.String(b.seed, pve.UserOf(caller))%shares]
}

func (b *budget) take(ctx context.Context, caller string, size int64) error {
	if err := b.shareOf(caller).Acquire(ctx, size); err != nil {
		return err
	}
	err := b.all.Acquire(ctx, size)
	if err != nil {
		b.shareOf(caller).Release(size)
	}
	return err
}

// readBody reads a write's body, if its caller is known and has room, and leaves it in place for passing through.
func (x *exchange) readBody() error {
	size := x.r.ContentLength
	if size > pve.MaxBody {
		const text = "for data too large"
		return pve.Text(http.StatusNotImplemented, text, text)
	}
	if err := x.Verify(); err != nil {
		return err
	}
	charge := max(size, smallBody)
	if err := x.bodies.take(x.Ctx, x.Caller, charge); err != nil {
		return err
	}
	x.charged = charge
	x.Body, x.ContentType = make([]byte, size), x.r.Header.Get("Content-Type")
	if _, err := io.ReadFull(x.r.Body, x.Body); err != nil {
		return pve.Failure(http.StatusBadRequest, "pvegate: the request's body is incomplete")
	}
	x.r.Body = io.NopCloser(bytes.NewReader(x.Body))
	return nil
}

func (x *exchange) releaseBody() {
	if x.charged > 0 {
		x.bodies.all.Release(x.charged)
		x.bodies.shareOf(x.Caller).Release(x.charged)
	}
}
