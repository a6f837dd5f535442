package pve

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"
)

// StatusUnreachable is Proxmox's own status for a call that it could not relay to
// a daemon or a node, so nothing ran. After 596 to 599 the call may have run.
const StatusUnreachable = 595

const jsonType, htmlType = "application/json;charset=UTF-8", "text/html;charset=UTF-8"

// RelayFailed reports whether status is about the relay rather than the call.
func RelayFailed(status int) bool { return status >= StatusUnreachable && status <= 599 }

// Reply is a whole answer, from Proxmox or in its shape. One that is not a
// success also serves as an error.
type Reply struct {
	Status int
	// Reason is the reason phrase, where Proxmox puts its error text.
	Reason string
	Header http.Header
	Body   []byte
}

// Envelope is the JSON around every answer.
type Envelope[T any] struct {
	Data    T                 `json:"data"`
	Total   int               `json:"total,omitempty"`
	Message string            `json:"message,omitempty"`
	Errors  map[string]string `json:"errors,omitempty"`
	// VMID is pvegate's addition for a clone that named no ID.
	VMID int `json:"vmid,omitempty"`
}

// Success is a 200 with data.
func Success[T any](data T) *Reply { return Envelope[T]{Data: data}.Reply(http.StatusOK, "OK") }

// Failure is an error with text in both places where clients look for it.
func Failure(status int, text string) *Reply {
	return Envelope[*string]{Message: text + "\n"}.Reply(status, text)
}

// IDTaken is Proxmox's answer to a check of an ID in use.
func IDTaken(vmid int) *Reply {
	const reason = "Parameter verification failed."
	errs := map[string]string{"vmid": fmt.Sprintf("VM %d already exists", vmid)}
	return Envelope[*string]{Message: reason + "\n", Errors: errs}.Reply(http.StatusBadRequest, reason)
}

// Reply wraps the envelope as a JSON answer.
func (e Envelope[T]) Reply(status int, reason string) *Reply {
	return &Reply{Status: status, Reason: reason, Header: header(jsonType), Body: marshal(e)}
}

// Text is an answer with a plain body.
func Text(status int, reason, body string) *Reply {
	return &Reply{Status: status, Reason: reason, Header: header("text/plain"), Body: []byte(body)}
}

func header(contentType string) http.Header {
	return http.Header{
		"Content-Type":           {contentType},
		"Cache-Control":          {"max-age=0"},
		"Pragma":                 {"no-cache"},
		"X-Content-Type-Options": {"nosniff"},
	}
}

func marshal[T any](v T) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err) // Only plain structs, maps and strings come here.
	}
	return data
}

func (r *Reply) Error() string { return fmt.Sprintf("%d %s", r.Status, r.Reason) }

// OK reports whether the call succeeded.
func (r *Reply) OK() bool { return r.Status == http.StatusOK }

// Task returns the task ID in a reply, if that is its data.
func (r *Reply) Task() (string, bool) {
	answer, _ := Decode[string](r) // A call that is done at once has other data.
	_, ok := ParseUPID(answer.Data)
	return answer.Data, ok
}

// Explain returns the error text with the details that a 400 keeps in its body.
func (r *Reply) Explain() string {
	var envelope struct{ Errors json.RawMessage }
	if json.Unmarshal(r.Body, &envelope) == nil && len(envelope.Errors) > 0 {
		return r.Reason + " " + string(envelope.Errors)
	}
	return r.Reason
}

// SaysTaken reports whether r is the answer that IDTaken makes.
func (r *Reply) SaysTaken() bool {
	return r.Status == http.StatusBadRequest && strings.Contains(r.Explain(), "already exists")
}

// StatusOf returns the status of an error that is a Reply, and 0 for any other.
func StatusOf(err error) int {
	if reply, ok := errors.AsType[*Reply](err); ok {
		return reply.Status
	}
	return 0
}

// Unanswered reports whether an error means that a call did not get through to Proxmox and back.
func Unanswered(err error) bool {
	return err != nil && (StatusOf(err) == 0 || RelayFailed(StatusOf(err)))
}

// ReasonOf extracts the reason phrase from a response.
func ReasonOf(resp *http.Response) string {
	_, reason, _ := strings.Cut(resp.Status, " ")
	return reason
}

// In reshapes a JSON answer for the format that the client asked for. The web
// UI's formats report every error but a 401 inside a 200.
func (r *Reply) In(format Format) *Reply {
	var fields map[string]json.RawMessage
	if (format != ExtJS && format != HTMLJS) || r.Status == http.StatusUnauthorized ||
		json.Unmarshal(r.Body, &fields) != nil || fields == nil {
		return r
	}
	fields["success"] = marshal(1)
	if !r.OK() {
		fields["success"], fields["status"] = marshal(0), marshal(r.Status)
		if r.Status == http.StatusBadRequest { // A string, for this status only.
			fields["status"] = marshal(strconv.Itoa(r.Status))
		}
		if fields["message"] == nil {
			fields["message"] = marshal(r.Reason)
		}
	}
	out := &Reply{Status: http.StatusOK, Reason: "OK", Header: r.Header.Clone(), Body: marshal(fields)}
	if format == HTMLJS {
		out.Header.Set("Content-Type", htmlType)
		out.Body = []byte(html.EscapeString(string(out.Body)))
	}
	return out
}

// longestUnpacked bounds what From makes of a compressed body.
const longestUnpacked = 256 << 10

// From undoes In and any compression, and so returns the reply as the format JSON would have had it.
func (r *Reply) From(format Format) *Reply {
	plain := &Reply{Status: r.Status, Reason: r.Reason, Body: r.Body}
	if r.Header.Get("Content-Encoding") == "gzip" {
		plain.Body = nil
		if unpacked, err := gzip.NewReader(bytes.NewReader(r.Body)); err == nil {
			plain.Body, _ = io.ReadAll(io.LimitReader(unpacked, longestUnpacked)) // A part is no JSON, and so says nothing.
		}
	}
	if format == HTMLJS {
		plain.Body = []byte(html.UnescapeString(string(plain.Body)))
	}
	if wrapped := Entry(plain.Body); format != JSON && r.OK() && wrapped.Text("success") == "0" {
		plain.Status, plain.Reason = cmp.Or(wrapped.Int("status"), http.StatusInternalServerError), strings.TrimSpace(wrapped.Text("message"))
	}
	return plain
}
