package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/pvegate/pvegate/internal/contain"
)

var errNoReply = errors.New("no reply in time")

// sendTo makes one attempt on one node. A kept connection that proves stale is no fault
// of the node's, so the request is repeated on a new one where that is safe.
func (r *request) sendTo(n *node) (*http.Response, error) {
	ctx := r.Context()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if passed(r.sendBy) {
		return nil, errTooLate
	}
	if c := n.take(r.read); c != nil {
		resp, err := r.exchange(c)
		if err == nil || (r.sent && !r.harmless()) || ctx.Err() != nil || errors.Is(err, errNoReply) {
			return resp, err
		}
	}

	dialCtx := ctx
	if !r.sendBy.IsZero() {
		var cancel context.CancelFunc
		dialCtx, cancel = context.WithDeadline(ctx, r.sendBy)
		defer cancel()
	}
	c, err := n.dial(dialCtx)
	if err == nil {
		return r.exchange(c)
	}
	// A dial can time out just before its context says so.
	switch deadline, _ := ctx.Deadline(); {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case passed(deadline):
		return nil, context.DeadlineExceeded
	case passed(r.sendBy):
		return nil, errTooLate
	}
	if n.healthy() {
		r.pool.setHealth(n, err)
	}
	return nil, err
}

// exchange sends the request on c and reads the head of the reply. The reply's body then owns c.
func (r *request) exchange(c *conn) (*http.Response, error) {
	if err := r.pool.admitted(c); err != nil {
		c.close()
		r.barred = true
		return nil, err
	}
	ctx := r.Context()
	ignoreCancel := context.AfterFunc(ctx, contain.Func(c.abort))
	var rep *reply
	err := r.write(c)
	if err == nil {
		if r.streamed() {
			r.upload = startUpload(c, r.Body, r.ContentLength)
		}
		rep, err = r.awaitReply(c)
	}
	if err == nil {
		err = rep.attach(c, r, ignoreCancel)
	}
	if err != nil {
		ignoreCancel()
		c.abort()
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if up := r.upload; up != nil && up.ended.Load() && up.err != nil {
			return nil, up.err
		}
		return nil, err
	}
	return &rep.Response, nil
}

func (r *request) write(c *conn) error {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	message := r.appendTo(buffer[:0], c.node)

	c.requests++
	c.socket.wrote, c.socket.fence = false, r.sendBy
	if !r.read && c.requests > 1 {
		// The process may have been paused since it took the connection.
		if stale := c.lastHeard.Add(c.node.limits.writeIdle); r.sendBy.IsZero() || stale.Before(r.sendBy) {
			c.socket.fence = stale
		}
	}
	_ = c.socket.SetWriteDeadline(time.Now().Add(c.node.limits.stall))
	_, err := c.tls.Write(message)
	r.sent = r.sent || c.socket.wrote
	return err
}

// awaitReply waits for as long as the node's health gives reason to.
func (r *request) awaitReply(c *conn) (*reply, error) {
	limits := c.node.limits
	now := time.Now()
	for since := now; ; {
		_ = c.socket.SetReadDeadline(now.Add(limits.replyPoll))
		_, err := c.reader.Peek(1)
		now = time.Now()
		if err == nil {
			break
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return nil, fmt.Errorf("the connection ended before the reply: %w", err)
		}
		if r.upload != nil && !r.upload.ended.Load() {
			since = now
		}
		waited := now.Sub(since)
		canMove := r.read && !r.pinned && r.pool.anyHealthy()
		if waited > limits.reply || !c.node.healthy() && (canMove || waited > limits.unhealthyReply) {
			return nil, errNoReply
		}
	}
	c.lastHeard = now
	_ = c.socket.SetReadDeadline(now.Add(limits.unhealthyReply))
	return readReply(c.reader)
}
