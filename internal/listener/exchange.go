package listener

import (
	"context"
	"net/http"
)

type (
	connKey     struct{}
	exchangeKey struct{}
)

// exchange is the context of one request. A reason is kept here, not in the
// connection, so that one set too late cannot reach the next response.
type exchange struct {
	context.Context
	conn *conn
	// reason is guarded by conn.mu.
	reason string
}

func (x *exchange) Value(key any) any {
	if key == (exchangeKey{}) {
		return x
	}
	return x.Context.Value(key)
}

func withExchange(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := r.Context().Value(connKey{}).(*conn)
		if !c.markBusy() {
			// A pipelined request on a connection that is closed: its answer could not be sent.
			panic(http.ErrAbortHandler)
		}
		x := &exchange{Context: r.Context(), conn: c}
		c.beginRequest(x, r.Body != http.NoBody)
		defer c.endRequest()
		r = r.WithContext(x)
		r.TLS = &c.state
		next.ServeHTTP(w, r)
	})
}

// SetReason sets the reason phrase of the response to r, or to the request from whose context r's
// derives. Call it before WriteHeader. The last call counts, and "" brings back the standard phrase.
// It does nothing for another server's request, or once the connection is hijacked.
func SetReason(r *http.Request, reason string) {
	if x, ok := r.Context().Value(exchangeKey{}).(*exchange); ok {
		x.conn.mu.Lock()
		defer x.conn.mu.Unlock()
		x.reason = reason
	}
}

// ConnID identifies the client's connection within this process. It is 0 for another server's request.
func ConnID(r *http.Request) uint64 {
	if x, ok := r.Context().Value(exchangeKey{}).(*exchange); ok {
		return x.conn.id
	}
	return 0
}
