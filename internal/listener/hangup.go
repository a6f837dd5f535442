package listener

import (
	"errors"
	"io"
	"net/http"
	"syscall"

	"github.com/pvegate/pvegate/internal/contain"
)

// OnHangUp has then called if r proves to be the last request of a session: the client has kept the
// connection for several requests, and closes it itself after this one. It must not block.
func OnHangUp(r *http.Request, then func()) {
	x, ok := r.Context().Value(exchangeKey{}).(*exchange)
	if !ok {
		return
	}
	x.conn.mu.Lock()
	defer x.conn.mu.Unlock()
	if x.conn.requests > 1 && !r.Close {
		x.conn.onHangUp = then
	}
}

// readFailed looks whether the client has hung up. While the server drains, it has been told to.
func (c *conn) readFailed(err error) {
	if c.server.draining.Load() || (!errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET)) {
		return
	}
	c.mu.Lock()
	then := c.onHangUp
	c.onHangUp = nil
	c.mu.Unlock()
	if then != nil {
		contain.Each(then)
	}
}
