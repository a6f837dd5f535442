package proxy

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/pvegate/pvegate/internal/pve"
)

var errUnaskedUpgrade = errors.New("the upstream switched protocols unasked")

// forwardBare does what forwardAny would for a request with no body and no upgrade, as nearly all are.
// It hands the headers on, where that copies them several times.
func (x *exchange) forwardBare() {
	out := x.r.WithContext(x.Ctx)
	out.URL = new(*out.URL)
	pve.SetTarget(out.URL, out.RequestURI)
	dropHopHeaders(out.Header)
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		delete(out.Header, name)
	}
	resp, err := x.engine.Access.RoundTrip(out)
	if err == nil {
		defer resp.Body.Close()
		dropHopHeaders(resp.Header)
		if err = errUnaskedUpgrade; resp.StatusCode != http.StatusSwitchingProtocols {
			err = x.relay(resp)
		}
	}
	if err != nil {
		x.write(x.failure(err))
		return
	}
	maps.Copy(x.w.Header(), resp.Header)
	x.w.WriteHeader(resp.StatusCode)
	buffer := x.forwarder.BufferPool.Get()
	defer x.forwarder.BufferPool.Put(buffer)
	if _, err := io.CopyBuffer(replyWriter{x.w, resp.ContentLength < 0}, resp.Body, buffer); err != nil {
		panic(http.ErrAbortHandler) // Or the client would take the part for the whole.
	}
}

// dropHopHeaders removes those that speak of one connection alone.
func dropHopHeaders(h http.Header) {
	for _, names := range h["Connection"] {
		for name := range strings.SplitSeq(names, ",") {
			h.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range []string{
		"Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
	} {
		delete(h, name)
	}
}

// replyWriter hides net/http's ReadFrom, which would send the head in a packet of its own.
type replyWriter struct {
	to http.ResponseWriter
	// stream says that the reply has no known end, so that no part may wait for the next.
	stream bool
}

func (w replyWriter) Write(p []byte) (int, error) {
	n, err := w.to.Write(p)
	if err == nil && w.stream {
		err = http.NewResponseController(w.to).Flush()
	}
	return n, err
}
