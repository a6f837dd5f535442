package upstream

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// body streams a reply, and gives the connection back at its end.
type body struct {
	conn *conn
	ctx  context.Context
	// ignoreCancel keeps the end of ctx from closing the connection. It returns false if that is too late.
	ignoreCancel func() bool
	reusable     bool
	// uploading says that the socket may be full, so that even TLS's closing alert would block.
	uploading bool
	finished  atomic.Bool

	// reading is held by Read. Close does not wait for it, so that it can interrupt one.
	reading sync.Mutex
	source  io.Reader
	// left is the number of bytes to come, or -1 if the source will tell.
	left int64
	err  error
}

func (b *body) Read(p []byte) (int, error) {
	b.reading.Lock()
	defer b.reading.Unlock()
	if b.err != nil {
		return 0, b.err
	}
	if b.finished.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	if b.left >= 0 && int64(len(p)) > b.left {
		p = p[:b.left]
	}
	if b.left < 0 || b.conn.reader.Buffered() == 0 {
		_ = b.conn.socket.SetReadDeadline(time.Now().Add(b.conn.node.limits.stall))
	}
	n, err := b.source.Read(p)
	if b.left >= 0 {
		b.left -= int64(n)
		if err = unexpected(err); b.left == 0 {
			err = io.EOF
		}
	}
	if err != nil {
		complete := errors.Is(err, io.EOF)
		if !complete && b.ctx.Err() != nil {
			err = b.ctx.Err()
		}
		b.err = err
		b.finish(complete)
	}
	return n, err
}

// Close keeps the connection if the rest of the body has already arrived.
func (b *body) Close() error {
	if !b.reading.TryLock() {
		b.finish(false)
		return nil
	}
	defer b.reading.Unlock()
	if b.finished.Load() {
		return nil
	}
	complete := b.left >= 0 && b.left <= int64(b.conn.reader.Buffered())
	if complete {
		_, _ = b.conn.reader.Discard(int(b.left))
	}
	b.finish(complete)
	return nil
}

func (b *body) finish(complete bool) {
	if b.finished.Swap(true) {
		return
	}
	switch c := b.conn; {
	case !b.ignoreCancel() || !complete || b.uploading:
		c.abort()
	case b.reusable && c.reader.Buffered() == 0:
		c.node.put(c)
	default:
		c.close()
	}
}

// tunnel is the body of a 101 reply: the connection itself, with no time limit.
type tunnel struct{ conn *conn }

func (t tunnel) Read(p []byte) (int, error)  { return t.conn.reader.Read(p) }
func (t tunnel) Write(p []byte) (int, error) { return t.conn.tls.Write(p) }
func (t tunnel) Close() error                { return t.conn.tls.Close() }
