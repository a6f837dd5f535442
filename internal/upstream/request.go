package upstream

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
)

// A body up to bufferSize is read first and sent in one write with its head. A longer one is streamed.
const bufferSize = 32 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

var errUnknownLength = errors.New("the request's length is unknown, and Proxmox takes no chunks")

// request is an http.Request on its way through one or more attempts.
type request struct {
	*http.Request
	pool   *Pool
	target string
	// node is the one that the target names, if any.
	node string
	// sendBy and waitUntil are zero unless SendBy and WaitUntil set them.
	sendBy, waitUntil time.Time
	// read says that the request is harmless, and may be repeated until some node answers it well.
	read bool
	// pinned says that no other node would do.
	pinned bool
	// buffer holds a short body.
	buffer *[bufferSize]byte
	// sent says that a node may have acted on some attempt.
	sent bool
	// barred says that the last attempt met a node that Restrict refuses.
	barred bool
	// upload, once set, has taken a long body over, and will close it.
	upload *upload
}

func (r *request) method() string { return cmp.Or(r.Method, http.MethodGet) }

func (r *request) streamed() bool { return r.ContentLength > bufferSize }

func (r *request) harmless() bool {
	return (r.method() == http.MethodGet || r.method() == http.MethodHead) && !r.streamed()
}

func (r *request) repeatable() bool { return r.read || !r.sent }

// addresses reports whether the target names n, so that n is the one to carry the request out.
func (r *request) addresses(n *node) bool {
	return r.node == "localhost" || r.node != "" && r.node == n.status.Load().Name
}

// prepare checks the request and reads a short body, so that no connection waits on a slow client.
func (r *request) prepare() error {
	if r.URL == nil {
		return errors.New("the request has no URL")
	}
	r.target = r.URL.RequestURI()
	r.sendBy, _ = r.Context().Value(sendByKey{}).(time.Time)
	r.waitUntil, _ = r.Context().Value(waitUntilKey{}).(time.Time)
	r.node = nodeInPath(r.target)
	r.read = r.harmless() && !goesAsIs(r.Request)
	if err := r.validate(); err != nil {
		return err
	}
	switch hasBody := r.Body != nil && r.Body != http.NoBody; {
	case r.ContentLength < 0:
		return errUnknownLength
	case !hasBody && r.ContentLength > 0:
		return errors.New("the request has a length but no body")
	case !hasBody || r.streamed():
		return nil
	}
	r.buffer = buffers.Get().(*[bufferSize]byte)
	if _, err := io.ReadFull(r.Body, r.buffer[:r.ContentLength]); err != nil {
		return fmt.Errorf("reading the request's body: %w", err)
	}
	// In net/http a length of 0 with a body can mean an unknown length.
	if r.ContentLength == 0 {
		if n, _ := io.ReadFull(r.Body, r.buffer[:1]); n > 0 {
			return errUnknownLength
		}
	}
	return nil
}

// validate refuses what could split the request in two. It quotes no value, which may be a credential.
func (r *request) validate() error {
	if !httpguts.ValidHeaderFieldName(r.method()) || !httpguts.ValidHostHeader(r.Host) ||
		strings.ContainsFunc(r.target, func(c rune) bool { return c <= ' ' || c == 0x7f }) {
		return errors.New("the request's method, host or target has a forbidden character")
	}
	for name, values := range r.Header {
		for _, value := range values {
			if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
				return fmt.Errorf("the request's header %q has a forbidden character", name)
			}
		}
	}
	return nil
}

func (r *request) release() {
	if r.buffer != nil {
		buffers.Put(r.buffer)
	}
	if r.Body != nil && r.upload == nil {
		r.Body.Close()
	}
}

// appendTo appends the head, and the body if it is short. Request.Write cannot write a head alone,
// which a long body needs, and would take a copy of the headers to leave some out.
func (r *request) appendTo(b []byte, n *node) []byte {
	method := r.method()
	b = append(append(append(b, method...), ' '), r.target...)
	b = append(b, " HTTP/1.1\r\n"...)
	b = appendHeader(b, "Host", cmp.Or(r.Host, n.addr))
	for name, values := range r.Header {
		switch http.CanonicalHeaderKey(name) {
		case "Host", "Content-Length", "Transfer-Encoding", "Trailer", "Expect":
			continue
		}
		for _, value := range values {
			// An empty User-Agent is net/http's way to ask for none.
			if value != "" || name != "User-Agent" {
				b = appendHeader(b, name, value)
			}
		}
	}
	if r.ContentLength > 0 || method == http.MethodPost || method == http.MethodPut {
		b = append(strconv.AppendInt(append(b, "Content-Length: "...), r.ContentLength, 10), "\r\n"...)
	}
	b = append(b, "\r\n"...)
	if r.buffer != nil {
		b = append(b, r.buffer[:r.ContentLength]...)
	}
	return b
}

func appendHeader(b []byte, name, value string) []byte {
	return append(append(append(append(b, name...), ": "...), value...), "\r\n"...)
}
