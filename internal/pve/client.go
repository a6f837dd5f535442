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
	"strings"
)

// maxReply leaves room for the resource list of a very large cluster.
const maxReply = 64 << 20

// Request is a call that can be stored and sent later.
type Request struct {
	Method      string `json:"method"`
	Target      string `json:"target"`
	ContentType string `json:"content_type,omitempty"`
	Body        []byte `json:"body,omitempty"`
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
func (c Client) Do(ctx context.Context, r Request) (*Reply, error) {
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
	resp, err := c.Transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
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
		return envelope, errors.New("the upstream's reply is not in the shape of Proxmox's API")
	}
	return envelope, nil
}

// Get reads the data at a path given as segments.
func Get[T any](ctx context.Context, c Client, query url.Values, path ...string) (T, error) {
	var zero T
	reply, err := c.Do(ctx, Request{Method: http.MethodGet, Target: Call{Path: path, Query: query.Encode()}.Target()})
	if err != nil {
		return zero, err
	}
	envelope, err := Decode[T](reply)
	return envelope.Data, err
}
