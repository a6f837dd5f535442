package pve

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/sync/semaphore"
)

const (
	// maxReply leaves room for the resource list of a very large cluster.
	maxReply = 64 << 20
	// Replies longer than shortReply take turns to be decoded, and together have at most allDecoding bytes.
	// One that does not say how long it is counts as unknownLength.
	shortReply, unknownLength, allDecoding = 32 << 10, 1 << 20, 8 << 20
)

var (
	decoding = semaphore.NewWeighted(allDecoding)
	errShape = errors.New("the upstream's reply is not in the shape of Proxmox's API")
)

// Request is a call that can be stored and sent later.
type Request struct {
	Method      string `json:"method"`
	Target      string `json:"target"`
	ContentType string `json:"content_type,omitempty"`
	Body        []byte `json:"body,omitempty"`
}

// FormRequest makes a call from a path's segments and a form.
func FormRequest(method string, form url.Values, path ...string) Request {
	path = slices.DeleteFunc(slices.Clone(path), func(segment string) bool { return segment == "" })
	if method == http.MethodDelete { // Proxmox takes no body with that.
		return Request{Method: method, Target: Call{Path: path, Query: form.Encode()}.Target()}
	}
	return Request{Method: method, Target: apiPath(path...), ContentType: "application/x-www-form-urlencoded", Body: []byte(form.Encode())}
}

// OnNode returns the same call, for another node than its path names.
func (r Request) OnNode(node string) Request {
	if call, _ := ParseCall(r.Target); len(call.Path) > 1 && call.Path[0] == "nodes" && call.Path[1] != node {
		call.Path[1] = node
		r.Target = call.Target()
	}
	return r
}

// Client calls Proxmox on behalf of one caller.
type Client struct {
	// Transport chooses the node.
	Transport  http.RoundTripper
	Credential Credential
	// Address is the caller's, for Proxmox's log.
	Address string
}

// Do sends one request. Any status is a Reply; an error means that none came.
// It is for replies that are always short. Get and OpenList bound the memory that long ones take.
func (c Client) Do(ctx context.Context, r Request) (*Reply, error) {
	resp, err := c.send(ctx, r)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return readReply(resp)
}

// open returns a success with its body unread. Any other reply is the error.
func (c Client) open(ctx context.Context, r Request) (*http.Response, error) {
	resp, err := c.send(ctx, r)
	if err != nil || resp.StatusCode == http.StatusOK {
		return resp, err
	}
	defer resp.Body.Close()
	refusal, err := readReply(resp)
	if err != nil {
		return nil, err
	}
	return nil, refusal
}

func (c Client) send(ctx context.Context, r Request) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, r.Method, "https://proxmox", bytes.NewReader(r.Body))
	if err != nil {
		return nil, err
	}
	req.Host, req.RemoteAddr = "", c.Address
	SetTarget(req.URL, r.Target)
	req.Header.Set("User-Agent", "pvegate")
	if r.ContentType != "" {
		req.Header.Set("Content-Type", r.ContentType)
	}
	c.Credential.Apply(req.Header)
	return c.Transport.RoundTrip(req)
}

func readReply(resp *http.Response) (*Reply, error) {
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	if err != nil {
		return nil, fmt.Errorf("reading Proxmox's reply: %w", err)
	}
	for _, name := range []string{"Connection", "Keep-Alive", "Content-Length"} {
		resp.Header.Del(name)
	}
	return &Reply{Status: resp.StatusCode, Reason: ReasonOf(resp), Header: resp.Header, Body: body}, nil
}

// SetTarget makes u send a raw request target without tidying it.
func SetTarget(u *url.URL, target string) {
	path, query, hasQuery := strings.Cut(target, "?")
	u.RawQuery, u.ForceQuery = query, hasQuery
	if strings.HasPrefix(path, "//") { // net/url would put a scheme before such an Opaque.
		u.Opaque, u.Path, u.RawPath = "", unescape(path), path
		return
	}
	u.Opaque = path
}

// Decode opens a reply's envelope. A reply that is not a success is the error.
func Decode[T any](reply *Reply) (Envelope[T], error) {
	var envelope Envelope[T]
	if !reply.OK() {
		return envelope, reply
	}
	if err := json.Unmarshal(reply.Body, &envelope); err != nil {
		return envelope, errShape
	}
	return envelope, nil
}

// Get reads the data at a path given as segments.
func Get[T any](ctx context.Context, c Client, query url.Values, path ...string) (T, error) {
	envelope, _, err := get[T](ctx, c, query, path...)
	return envelope.Data, err
}

func get[T any](ctx context.Context, c Client, query url.Values, path ...string) (envelope Envelope[T], _ http.Header, _ error) {
	resp, err := c.open(ctx, Request{Method: http.MethodGet, Target: Call{Path: path, Query: query.Encode()}.Target()})
	if err != nil {
		return envelope, nil, err
	}
	defer resp.Body.Close()
	size := min(resp.ContentLength, allDecoding)
	if size < 0 {
		size = unknownLength
	}
	if size > shortReply {
		if err := decoding.Acquire(ctx, size); err != nil {
			return envelope, nil, err
		}
		defer decoding.Release(size)
	}
	reply, err := readReply(resp)
	if err != nil {
		return envelope, nil, err
	}
	envelope, err = Decode[T](reply)
	return envelope, reply.Header, err
}
