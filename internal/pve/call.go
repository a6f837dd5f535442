// Package pve is Proxmox's dialect: how it reads paths, parameters and
// credentials, how it words replies, and a small client for its API.
package pve

import (
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Format is the word after /api2 in a path. It picks the shape of the reply.
type Format string

// The formats with a shape of their own here.
const (
	JSON   Format = "json"
	ExtJS  Format = "extjs"
	HTMLJS Format = "htmljs"
)

// A call runs in any of these formats, however useless the reply.
var formats = []Format{JSON, ExtJS, HTMLJS, "html", "png", "spiceconfig"}

// Call is a request target as Proxmox understands it.
type Call struct {
	// Origin is the scheme and host of an absolute target, and usually empty.
	Origin string
	Format Format
	// Path holds the decoded segments after the format.
	Path []string
	// Query is still encoded.
	Query string
}

// ParseCall reads a raw request target. It reports false for one that reaches no
// API handler. Proxmox decodes the whole path once before splitting it, so %2F
// is a slash; it ignores empty segments, and one newline at the very end.
func ParseCall(target string) (Call, bool) {
	var call Call
	target, _, _ = strings.Cut(target, "#")
	target, call.Query, _ = strings.Cut(target, "?")
	path, absolute := target, false
	if i := strings.IndexAny(path, ":/"); i > 0 && path[i] == ':' {
		path, absolute = path[i+1:], true
	}
	if host, ok := strings.CutPrefix(path, "//"); ok {
		i := strings.IndexByte(host, '/')
		if i < 0 {
			return Call{}, false
		}
		path = host[i:]
	}
	if absolute {
		call.Origin = target[:len(target)-len(path)]
	}
	path, ok := strings.CutPrefix(strings.TrimSuffix(unescape(path), "\n"), "/api2/")
	if !ok || strings.Contains(path, "\n") {
		return Call{}, false
	}
	segments := strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
	if len(segments) == 0 || !slices.Contains(formats, Format(segments[0])) {
		return Call{}, false
	}
	call.Format, call.Path = Format(segments[0]), segments[1:]
	return call, true
}

// Target spells the call plainly, asking for JSON.
func (c Call) Target() string {
	target := c.Origin + apiPath(c.Path...)
	if c.Query != "" {
		target += "?" + c.Query
	}
	return target
}

// secretInPath matches from the start of a ticket, a query or any other value to the end, since those may have slashes.
// A client that has put one in the path may have escaped it twice.
var secretInPath = regexp.MustCompile(`(?s)(PVE[A-Z]*(:|%3A).*(::|%3A%3A)|[?=]|%3[DF]).*`)

// ShownPath is the path for logs and the history. It has no query, and no credential that a client has put there by mistake.
func (c Call) ShownPath() string {
	return secretInPath.ReplaceAllString("/"+strings.Join(c.Path, "/"), "...")
}

// With returns the call with one more query parameter, which beats the body's.
func (c Call) With(name, value string) Call {
	if c.Query = strings.TrimRight(c.Query, "&;"); c.Query != "" {
		c.Query += "&"
	}
	c.Query += name + "=" + url.QueryEscape(value)
	return c
}

func apiPath(segments ...string) string {
	var path strings.Builder
	path.WriteString("/api2/json")
	for _, segment := range segments {
		path.WriteByte('/')
		path.WriteString(url.PathEscape(segment))
	}
	return path.String()
}

// unescape decodes %XX and, unlike net/url, keeps a malformed escape as it is.
func unescape(s string) string {
	if !strings.Contains(s, "%") {
		return s
	}
	out := make([]byte, 0, len(s))
	for i := 0; i < len(s); i++ {
		if s[i] == '%' && i+2 < len(s) {
			if b, err := strconv.ParseUint(s[i+1:i+3], 16, 8); err == nil {
				out = append(out, byte(b))
				i += 2
				continue
			}
		}
		out = append(out, s[i])
	}
	return string(out)
}

// ParseVMID accepts what Proxmox accepts, which includes a trailing newline.
func ParseVMID(s string) (int, bool) {
	s = strings.TrimSuffix(s, "\n")
	if len(s) < 3 || len(s) > 9 || s[0] < '1' || s[0] > '9' {
		return 0, false
	}
	id, err := strconv.Atoi(s)
	return id, err == nil
}

// ValidNode reports whether name has the form of a node's name.
func ValidNode(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"
	return name != "" && len(name) <= 255 && name[0] != '-' && name[len(name)-1] != '-' && strings.TrimLeft(name, allowed) == ""
}
