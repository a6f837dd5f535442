package upstream

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/http/httputil"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

const (
	maxHeadSize       = 64 << 10
	maxInterimReplies = 5
)

var errMalformed = errors.New("the reply is not valid HTTP/1.1")

// reply holds a response and its body in one allocation.
type reply struct {
	http.Response
	body body
}

// readReply reads up to the end of the final reply's head. http.ReadResponse would drop a Connection
// header that has "close", and Keep-Alive with it. textproto costs an allocation for each header.
func readReply(r *bufio.Reader) (*reply, error) {
	for range maxInterimReplies + 1 {
		head, err := readHead(r)
		if err != nil {
			return nil, err
		}
		rep, err := parseHead(head)
		if err != nil || rep.StatusCode >= http.StatusOK || rep.StatusCode == http.StatusSwitchingProtocols {
			return rep, err
		}
	}
	return nil, errMalformed
}

// readHead returns the head as one string, which every header then shares.
func readHead(r *bufio.Reader) (string, error) {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for head := buffer[:0]; len(head) < maxHeadSize; {
		line, err := r.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return "", fmt.Errorf("reading the reply: %w", unexpected(err))
		}
		head = append(head, line...)
		if bytes.HasSuffix(head, []byte("\n\r\n")) || bytes.HasSuffix(head, []byte("\n\n")) {
			return string(head), nil
		}
	}
	return "", errMalformed
}

func cutLine(text string) (line, rest string) {
	line, rest, _ = strings.Cut(text, "\n")
	return strings.TrimSuffix(line, "\r"), rest
}

func parseHead(head string) (*reply, error) {
	line, rest := cutLine(head)
	proto, status, _ := strings.Cut(line, " ")
	digits, _, _ := strings.Cut(status, " ")
	code, err := strconv.Atoi(digits)
	if proto != "HTTP/1.1" && proto != "HTTP/1.0" || err != nil || len(digits) != 3 || code < 100 {
		return nil, errMalformed
	}
	lines := strings.Count(rest, "\n")
	header, values := make(http.Header, lines), make([]string, lines)
	for line, rest = cutLine(rest); line != ""; line, rest = cutLine(rest) {
		name, value, ok := strings.Cut(line, ":")
		if !ok || !httpguts.ValidHeaderFieldName(name) {
			return nil, errMalformed
		}
		name, values[0] = http.CanonicalHeaderKey(name), strings.Trim(value, " \t")
		if earlier := header[name]; earlier != nil {
			header[name] = append(earlier, values[0])
		} else {
			header[name], values = values[:1:1], values[1:]
		}
	}
	return &reply{Response: http.Response{
		Status: status, StatusCode: code, Header: header,
		Proto: proto, ProtoMajor: 1, ProtoMinor: int(proto[len(proto)-1] - '0'),
	}}, nil
}

// keepsAlive lets Keep-Alive win. Proxmox relays its daemon's "close" and adds its own word after it.
func (rep *reply) keepsAlive() bool {
	connection := rep.Header["Connection"]
	return httpguts.HeaderValuesContainsToken(connection, "keep-alive") ||
		rep.ProtoMinor == 1 && !httpguts.HeaderValuesContainsToken(connection, "close")
}

// length returns the Content-Length, or -1 if there is none.
func (rep *reply) length() (int64, error) {
	values := rep.Header["Content-Length"]
	if len(values) == 0 {
		return -1, nil
	}
	n, err := strconv.ParseUint(values[0], 10, 63)
	if err != nil || slices.Min(values) != slices.Max(values) {
		return 0, errMalformed
	}
	return int64(n), nil
}

// attach works out where the body ends, and hands the connection to it.
func (rep *reply) attach(c *conn, req *request, ignoreCancel func() bool) (err error) {
	rep.Request = req.Request
	if rep.StatusCode == http.StatusSwitchingProtocols {
		ignoreCancel()
		rep.Body = tunnel{c}
		return c.socket.SetDeadline(time.Time{})
	}
	if rep.ContentLength, err = rep.length(); err != nil {
		return err
	}
	b := &rep.body
	b.conn, b.ctx, b.ignoreCancel, b.uploading = c, req.Context(), ignoreCancel, req.upload != nil
	b.source, b.left = c.reader, rep.ContentLength
	switch encoding := rep.Header["Transfer-Encoding"]; {
	case req.Method == http.MethodHead:
		b.left = 0
	case rep.StatusCode == http.StatusNoContent || rep.StatusCode == http.StatusNotModified:
		b.left, rep.ContentLength = 0, 0
	case len(encoding) == 1 && strings.EqualFold(encoding[0], "chunked"):
		// Proxmox sends no chunks, but something in front of it may.
		b.source, b.left, rep.ContentLength = httputil.NewChunkedReader(c.reader), -1, -1
		rep.TransferEncoding = []string{"chunked"}
		delete(rep.Header, "Transfer-Encoding")
		delete(rep.Header, "Content-Length")
	case len(encoding) > 0:
		return errMalformed
	}
	// Proxmox sends a body even for HEAD, which the next request would take for its reply.
	b.reusable = b.left >= 0 && rep.keepsAlive() && c.requests < maxRequests && req.Method != http.MethodHead
	rep.Body = b
	if b.left == 0 {
		b.finish(true)
		rep.Body = http.NoBody
	}
	return nil
}
