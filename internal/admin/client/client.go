// Package client calls the status API for the command line.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/admin"
	"github.com/pvegate/pvegate/internal/admin/proof"
	"github.com/pvegate/pvegate/internal/admin/status"
)

const (
	answerWithin = 45 * time.Second
	maxAnswer    = 256 << 20
)

// Client talks to one pvegate, with either a token or the secret key.
type Client struct {
	base          string
	transport     *http.Transport
	token, secret string
	// advice is what to try if nothing answers.
	advice string
}

// Lasting reports whether err is one that asking again will not cure.
func Lasting(err error) bool {
	refusal, ok := errors.AsType[admin.Refusal](err)
	return ok && refusal.Status < http.StatusInternalServerError
}

// Close ends the client's connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Status lists up to limit entries of each kind.
func (c *Client) Status(ctx context.Context, limit int) (status.Status, error) {
	return do[status.Status](ctx, c, http.MethodGet, "status?limit="+strconv.Itoa(limit), nil)
}

// History returns one page of the entries that match the parameters.
func (c *Client) History(ctx context.Context, params url.Values) (status.History, error) {
	return do[status.History](ctx, c, http.MethodGet, "history?"+params.Encode(), nil)
}

// Report returns the troubles that were seen while pvegate stood aside.
func (c *Client) Report(ctx context.Context, params url.Values) (status.Report, error) {
	return do[status.Report](ctx, c, http.MethodGet, "report?"+params.Encode(), nil)
}

// Variables returns the flags and variables that the pvegate on this machine was started with, as variables and without secrets.
func (c *Client) Variables(ctx context.Context) ([]string, error) {
	return do[[]string](ctx, c, http.MethodGet, "variables", nil)
}

// Change posts to the path with these segments, and returns what pvegate says it did.
func (c *Client) Change(ctx context.Context, segments ...string) (string, error) {
	escaped := make([]string, len(segments))
	for i, segment := range segments {
		escaped[i] = strings.ReplaceAll(url.PathEscape(segment), ".", "%2E") // ".." is a name here.
	}
	answer, err := do[status.Message](ctx, c, http.MethodPost, strings.Join(escaped, "/"), nil)
	return answer.Message, err
}

// ChangeMany posts a selection to "jobs/cancel" or "ids/release".
func (c *Client) ChangeMany(ctx context.Context, path string, s status.Selection) (status.Changes, error) {
	body, err := json.Marshal(s)
	if err != nil {
		return status.Changes{}, err
	}
	return do[status.Changes](ctx, c, http.MethodPost, path, body)
}

func do[T any](ctx context.Context, c *Client, method, path string, content []byte) (answer T, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	err = c.call(ctx, method, path, content, func(body []byte) bool { return json.Unmarshal(body, &answer) == nil })
	return answer, err
}

// call hands a good answer to read, which reports whether it is one of pvegate's.
func (c *Client) call(ctx context.Context, method, path string, content []byte, read func(body []byte) bool) error {
	request, err := http.NewRequestWithContext(ctx, method, c.base+admin.Root+path, bytes.NewReader(content))
	if err != nil {
		return err
	}
	if c.token != "" {
		request.Header.Set("Authorization", "PVEAPIToken="+c.token)
	}
	code, header, body, err := c.send(request)
	again := request.Clone(ctx)
	again.Body, _ = request.GetBody() // It is in memory.
	if code == http.StatusUnauthorized && c.secret != "" && proof.Answer(again, header, c.secret) {
		if code, _, body, err = c.send(again); code == http.StatusUnauthorized {
			return admin.Refusal{Status: code, Message: "the pvegate on " + request.Host + " has another secret key: use the --data-dir or PVEGATE_SECRET_KEY that it was started with"}
		}
	}
	var refusal status.Message
	switch {
	case err != nil:
		return c.explain(err)
	case code == http.StatusOK && read(body):
		return nil
	case header.Get("Content-Type") == "application/json" && json.Unmarshal(body, &refusal) == nil && refusal.Message != "":
		return admin.Refusal{Status: code, Message: refusal.Message}
	}
	return fmt.Errorf("%s is not a pvegate (it answered %d): %s", c.base, code, c.advice)
}

// send follows no redirect, which could carry the token elsewhere.
func (c *Client) send(request *http.Request) (int, http.Header, []byte, error) {
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return 0, nil, nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	return response.StatusCode, response.Header, body, err
}

func (c *Client) explain(err error) error {
	return fmt.Errorf("no answer from %s (%w): %s", c.base, err, cmp.Or(CertificateAdvice(err), c.advice))
}
