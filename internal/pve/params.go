package pve

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"strconv"
	"strings"

	"github.com/buger/jsonparser"
)

// MaxBody is the largest body that Proxmox takes, uploads apart.
const MaxBody = 512 << 10

// maxParams is more than any call accepts. Parsed, each takes many times its bytes in memory.
const maxParams = 1000

var errTooMany = errors.New("too many parameters")

// listMark begins a repeated or structured value, and separates its parts. No check for an ID or a name accepts it.
const listMark = "\x00"

// Params are a call's parameters, each as the string that Perl would see.
type Params map[string]string

// ParseParams merges a query and a body as Proxmox does: the query wins. An
// error means that Proxmox refuses the request before it reaches a handler.
func ParseParams(query, contentType string, body []byte) (Params, error) {
	params := Params{}
	if i := strings.IndexAny(contentType, ";,"); i >= 0 {
		contentType = contentType[:i]
	}
	switch contentType = strings.TrimSpace(contentType); {
	case contentType == "application/json" && !json.Valid(body):
		return nil, errors.New("malformed JSON")
	case contentType == "application/json":
		if err := params.readJSON(body); err != nil {
			return nil, err
		}
	case len(body) == 0:
	case contentType == "" || contentType == "0" || contentType == "application/x-www-form-urlencoded":
		if err := params.readForm(string(body)); err != nil {
			return nil, err
		}
	default:
		return nil, errors.New("unsupported content type")
	}
	if err := params.readForm(query); err != nil {
		return nil, err
	}
	delete(params, "_dc")
	if drive, ok := params["cdrom"]; ok { // Proxmox's alias.
		params["ide2"] = drive + ",media=cdrom"
	}
	return params, nil
}

func (p Params) readForm(form string) error {
	read, left := Params{}, maxParams
	for pair := range strings.FieldsFuncSeq(form, func(r rune) bool { return r == '&' || r == ';' }) {
		if left--; left < 0 {
			return errTooMany
		}
		name, value, hasValue := strings.Cut(strings.ReplaceAll(pair, "+", " "), "=")
		value, _, _ = strings.Cut(value, "=")
		// A job keeps some values, and must not keep the whole form in memory with them.
		name, value = unescape(name), strings.Clone(unescape(value))
		switch earlier, repeated := read[name]; {
		case !hasValue: // A bare name unsets the parameter.
			delete(read, name)
			delete(p, name)
		case repeated:
			read[name] = listMark + strings.TrimPrefix(earlier, listMark) + listMark + value
		default:
			read[name] = value
		}
	}
	maps.Copy(p, read)
	return nil
}

// readJSON takes well-formed JSON, and reads it field by field, so that a body with too many is given up before they are all in memory.
func (p Params) readJSON(object []byte) error {
	if string(bytes.TrimSpace(object)) == "null" {
		return nil
	}
	left := maxParams
	return jsonparser.ObjectEach(object, func(name, value []byte, kind jsonparser.ValueType, _ int) (err error) {
		switch left--; {
		case left < 0:
			return errTooMany
		case kind == jsonparser.Null:
			delete(p, string(name))
		default:
			p[string(name)], err = scalar(value, kind)
		}
		return err
	})
}

// scalar turns a JSON value into Perl's string for it, so 3.1e2 is "310".
func scalar(value []byte, kind jsonparser.ValueType) (string, error) {
	switch {
	case kind == jsonparser.String:
		return jsonparser.ParseString(value)
	case kind == jsonparser.Number:
		n, _ := strconv.ParseFloat(string(value), 64) // Out of range is infinite, as in Perl.
		return strconv.FormatFloat(n, 'g', 15, 64), nil
	case string(value) == "true":
		return "1", nil
	case string(value) == "false":
		return "0", nil
	}
	var parts []string
	if len(value) < maxParams*10 {
		_ = json.Unmarshal(value, &parts) // Only a list of short strings is ever read.
	}
	return listMark + strings.Join(parts, listMark), nil
}

// UnmarshalJSON reads an object whose values Proxmox may give as strings or numbers.
func (p *Params) UnmarshalJSON(data []byte) error {
	*p = Params{}
	return p.readJSON(data)
}

// Has reports whether the parameter is set, even to nothing.
func (p Params) Has(name string) bool {
	_, ok := p[name]
	return ok
}

// Bool reads a flag.
func (p Params) Bool(name string) bool { return p[name] != "" && p[name] != "0" }

// Int reads a number, or returns fallback.
func (p Params) Int(name string, fallback int) int {
	if n, err := strconv.Atoi(p[name]); err == nil {
		return n
	}
	return fallback
}

// IsList reports whether a parameter's value was repeated, or is a JSON array or object.
func IsList(value string) bool { return strings.HasPrefix(value, listMark) }

// List splits a value such as "unused0,ide2", which may also be repeated or a JSON array.
func (p Params) List(name string) []string {
	return strings.FieldsFunc(p[name], func(r rune) bool { return strings.ContainsRune(",; \t\n"+listMark, r) })
}
