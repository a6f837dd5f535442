package proxy

import (
	"bytes"
	"io"
	"net/http"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/pvegate/pvegate/internal/pve"
)

const (
	// usersWrites bounds the writes that one user and its tokens have in progress. Each takes a stack and buffers.
	usersWrites = 1024
	// smallBody is the size up to which a body skips the byte budget, so that large bodies cannot delay a start or a stop.
	smallBody = 2 << 10
	// allBodies bounds the larger ones that are in memory at once, and usersBodies those
	// of one user. Parsed and sealed, a body takes several times its size.
	allBodies, usersBodies = 4 << 20, 1 << 20
)

// budget limits the memory that writes in progress use. A write returns its part once it is queued, where the
// queue's own limits apply, so that a long queue does not block its user's other calls.
type budget struct {
	bodies *semaphore.Weighted
	mu     sync.Mutex
	// shares has only users whom Proxmox has accepted, so it stays small.
	shares map[string]share
}

type share struct{ writes, bodies *semaphore.Weighted }

func newBudget() *budget {
	return &budget{bodies: semaphore.NewWeighted(allBodies), shares: map[string]share{}}
}

func (b *budget) shareOf(user string) share {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, known := b.shares[user]; !known {
		b.shares[user] = share{semaphore.NewWeighted(usersWrites), semaphore.NewWeighted(usersBodies)}
	}
	return b.shares[user]
}

// charge is what an exchange has taken from one part of the budget.
type charge struct {
	from   *semaphore.Weighted
	amount int64
}

// awaitRoom returns once the budget has room for a write with a body of that size.
func (x *exchange) awaitRoom(size int64) error {
	own := x.budget.shareOf(pve.UserOf(x.Caller))
	charges := []charge{{own.writes, 1}}
	if size > smallBody {
		charges = append(charges, charge{own.bodies, size}, charge{x.budget.bodies, size})
	}
	for _, c := range charges {
		if err := c.from.Acquire(x.Ctx, c.amount); err != nil {
			return err
		}
		x.charged = append(x.charged, c)
	}
	return nil
}

// roomToPeek says how much may be read of a body that must not wait. A large one is read whole if its caller is known and there is room.
func (x *exchange) roomToPeek() int64 {
	size := x.r.ContentLength
	if size <= maxPeek || size > pve.MaxBody || !x.engine.Access.Familiar(x.Proxmox.Credential) || !x.budget.bodies.TryAcquire(size) {
		return maxPeek
	}
	x.charged = append(x.charged, charge{x.budget.bodies, size})
	return size
}

func (x *exchange) giveBackRoom() {
	for _, c := range x.charged {
		c.from.Release(c.amount)
	}
	x.charged = nil
}

// verifyAndReadBody has Proxmox confirm a write's caller, and reads the body once there is room. It leaves it in place for passing through.
func (x *exchange) verifyAndReadBody() error {
	size := x.r.ContentLength
	if size > pve.MaxBody {
		const text = "for data too large"
		return pve.Text(http.StatusNotImplemented, text, text)
	}
	if err := x.Verify(); err != nil { // A stranger must not be able to fill the memory.
		return err
	}
	if err := x.awaitRoom(size); err != nil {
		return err
	}
	x.Body, x.ContentType = make([]byte, size), x.r.Header.Get("Content-Type")
	if _, err := io.ReadFull(x.r.Body, x.Body); err != nil {
		return pve.Failure(http.StatusBadRequest, "pvegate: the request's body is incomplete")
	}
	x.r.Body = io.NopCloser(bytes.NewReader(x.Body))
	return nil
}
