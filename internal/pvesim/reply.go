package pvesim

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"compress/zlib"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Refusal is an error as Proxmox reports it.
type Refusal struct {
	Status int
	// Message ends in a newline where Proxmox's does.
	Message string
	// Errors names the bad parameters of a 400.
	Errors map[string]string
}

func (r *Refusal) Error() string { return strings.TrimSuffix(r.Message, "\n") }

func refuse(status int, format string, args ...any) error {
	return &Refusal{Status: status, Message: fmt.Sprintf(format, args...)}
}

// die is an ordinary failure in a handler or task.
func die(format string, args ...any) error { return refuse(500, format+"\n", args...) }

func badParams(errs map[string]string) error {
	return &Refusal{Status: 400, Message: "Parameter verification failed.\n", Errors: errs}
}

func badParam(key, format string, args ...any) error {
	return badParams(map[string]string{key: fmt.Sprintf(format, args...)})
}

func refusalOf(err error) *Refusal {
	var r *Refusal
	if errors.As(err, &r) {
		return r
	}
	return &Refusal{Status: 500, Message: err.Error() + "\n"}
}

// plain is how the HTTP server itself reports an error, outside any format.
func (r *Refusal) plain() *reply {
	return &reply{status: r.Status, reason: r.Message, body: []byte(r.Message)}
}

// object is a JSON object in a reply.
type object = map[string]any

func flag(b bool) int {
	if b {
		return 1
	}
	return 0
}

type reply struct {
	status      int
	reason      string
	contentType string
	headers     []string // whole lines
	relayed     string   // the Connection header of the server that this reply came from
	body        []byte
	stream      io.Reader // sent in place of body, with length bytes
	length      int64
	tunnel      func(*conn) // takes the connection over after a 101
}

var formats = map[string]string{
	"json":        "application/json;charset=UTF-8",
	"extjs":       "application/json;charset=UTF-8",
	"html":        "text/html;charset=UTF-8",
	"htmljs":      "text/html;charset=UTF-8",
	"png":         "image/png",
	"spiceconfig": "application/x-virt-viewer;charset=UTF-8",
}

var entities = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&quot;", "'", "&#39;")

type envelope struct {
	Data    any               `json:"data"`
	Errors  map[string]string `json:"errors,omitempty"`
	Message string            `json:"message,omitempty"`
	Status  any               `json:"status,omitempty"`
	Success *int              `json:"success,omitempty"`
	Total   int               `json:"total,omitempty"`
}

// render puts a handler's result in the format that the path asked for.
func (s *Sim) render(format string, data any, total int, err error) *reply {
	if r, ok := data.(*reply); ok && err == nil {
		return r
	}
	r := &reply{status: 200, contentType: formats[format]}
	env := envelope{Data: data, Total: total}
	extjs := format == "extjs" || format == "htmljs"
	if err != nil {
		e := refusalOf(err)
		env = envelope{Errors: e.Errors, Message: e.Message}
		switch {
		case !extjs:
			r.status, r.reason = e.Status, e.Message
			if s.old {
				env.Message = ""
			}
		case e.Status == 400: // Perl has used this one as a string by then
			env.Status = "400"
		default:
			env.Status = e.Status
		}
	}
	if extjs {
		env.Success = new(flag(err == nil))
	}
	if format == "png" || format == "spiceconfig" {
		return r
	}
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if format == "html" {
		enc.SetIndent("", "   ")
	}
	if err := enc.Encode(env); err != nil {
		return refusalOf(err).plain()
	}
	r.body = bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
	switch format {
	case "htmljs":
		r.body = []byte(entities.Replace(string(r.body)))
	case "html":
		r.body = []byte("<!DOCTYPE html>\n<html><head><title>Proxmox VE API</title></head><body><pre>" +
			entities.Replace(string(r.body)) + "\n</pre></body></html>\n")
	}
	return r
}

var gzippers = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

func (r *reply) compress(accept string) {
	if len(r.body) <= 1024 {
		return
	}
	var buf bytes.Buffer
	var w io.WriteCloser
	switch {
	case strings.Contains(accept, "gzip"):
		gz := gzippers.Get().(*gzip.Writer)
		defer gzippers.Put(gz)
		gz.Reset(&buf)
		w, r.headers = gz, append(r.headers, "Content-Encoding: gzip")
	case strings.Contains(accept, "deflate"):
		w, r.headers = zlib.NewWriter(&buf), append(r.headers, "Content-Encoding: deflate")
	default:
		return
	}
	_, _ = w.Write(r.body) // a bytes.Buffer cannot fail
	_ = w.Close()
	r.body = buf.Bytes()
}

func (c *conn) line(parts ...string) {
	for _, p := range parts {
		_, _ = c.out.WriteString(p) // Flush reports the error
	}
	_, _ = c.out.WriteString("\r\n")
}

func (c *conn) write(h *head, r *reply) error {
	reason, _, _ := strings.Cut(cmp.Or(r.reason, http.StatusText(r.status)), "\n")
	if strings.Contains(reason, "\r") {
		r, reason = &reply{status: 400}, "Bad Request"
	}
	c.line(h.proto, " ", strconv.Itoa(r.status), " ", reason)
	if r.status >= 400 || r.tunnel != nil {
		h.keepAlive = false
	}
	if r.tunnel == nil {
		r.compress(h.get("Accept-Encoding"))
		c.writeHeaders(h, r)
	}
	for _, header := range r.headers {
		c.line(header)
	}
	c.line()
	_, _ = c.out.Write(r.body)
	if r.stream != nil {
		if _, err := io.CopyN(c.out, r.stream, r.length); err != nil {
			return err
		}
	}
	if err := c.out.Flush(); err != nil || r.tunnel == nil {
		return err
	}
	c.idle.patient = true
	r.tunnel(c)
	return io.EOF
}

func (c *conn) writeHeaders(h *head, r *reply) {
	date := time.Now().UTC().Format(http.TimeFormat)
	c.line("Cache-Control: max-age=0")
	if h.keepAlive {
		// pveproxy adds its own header without removing the one it was sent.
		if r.relayed != "" {
			c.line("Connection: ", r.relayed)
		}
		c.line("Connection: Keep-Alive")
	} else {
		c.line("Connection: close")
	}
	c.line("Date: ", date)
	c.line("Pragma: no-cache")
	c.line("Server: pve-api-daemon/3.0")
	// An empty body gets no length, so it ends only when the connection does.
	if length := int64(len(r.body)) + r.length; length > 0 {
		c.line("Content-Length: ", strconv.FormatInt(length, 10))
	}
	if r.contentType != "" {
		c.line("Content-Type: ", r.contentType)
	}
	c.line("Expires: ", date)
}
