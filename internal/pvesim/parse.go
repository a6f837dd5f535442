package pvesim

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const serverSource = "/usr/share/perl5/PVE/APIServer/AnyEvent.pm"

// Call is a request as Proxmox understands it.
type Call struct {
	Method string
	Format string // json, extjs and so on
	Path   string // decoded, without /api2/FORMAT
	Route  string // such as /nodes/{node}/qemu/{vmid}/clone; empty when none matches
	Node   string // as written, so it may be "localhost"
	VMID   int    // the vmid parameter, from the path, query or body; zero unless valid
	NewID  int    // the newid parameter; zero unless valid
	// Params holds the parameters that have one plain value, those in the path included.
	Params map[string]string

	route *route
	args  params
	query string
}

// param is one parameter's value, with the shapes that Perl tells apart.
type param struct {
	text  string
	shape string // "" for a plain value, or null, ARRAY or HASH
}

type params map[string]param

// ReadRequest says how the simulator reads a raw request. The error, a *Refusal,
// is what root@pam would be answered before the call's handler runs. The Call is
// filled in as far as reading got. Uploads are not read here.
func ReadRequest(method, target, contentType string, body []byte) (Call, error) {
	if err := checkMethodAndTarget(method, target); err != nil {
		return Call{}, err
	}
	c, err := readTarget(method, target)
	if err != nil {
		return c, err
	}
	if err := checkBody(method, contentType, int64(len(body))); err != nil {
		return c, err
	}
	if err := c.checkAPI(); err != nil {
		return c, err
	}
	if err := c.readParams(contentType, body); err != nil {
		return c, err
	}
	if err := c.resolve(); err != nil {
		return c, err
	}
	if c.route.where&inDaemon != 0 && target[0] != '/' {
		return c, errProxyURI
	}
	return c, c.route.schema.validate(c.args)
}

var errProxyURI = refuse(400, "invalid proxy uri")

func checkMethodAndTarget(method, target string) error {
	if first, _, _ := strings.Cut(target, "/"); strings.Contains(first, "@") {
		return refuse(400, "invalid url")
	}
	if target == "" || strings.ContainsAny(target, " \t\r\n\f") {
		return refuse(400, "bad request")
	}
	switch method {
	case "GET", "POST", "PUT", "DELETE":
		return nil
	}
	return unknownMethod(method)
}

func unknownMethod(method string) error { return refuse(501, "method '%s' not available", method) }

// readTarget splits a target as a URI reference, decodes its path once, and only
// then looks for slashes. Outside /api2, Format stays empty and Path is whole.
func readTarget(method, target string) (Call, error) {
	target, _, _ = strings.Cut(target, "#")
	path, query, _ := strings.Cut(target, "?")
	if i := strings.IndexAny(path, ":/"); i > 0 && path[i] == ':' {
		path = path[i+1:]
	}
	if rest, ok := strings.CutPrefix(path, "//"); ok {
		path = ""
		if i := strings.IndexByte(rest, '/'); i >= 0 {
			path = rest[i:]
		}
	}
	c := Call{Method: method, Path: unescape(path), query: query}
	rest, ok := strings.CutPrefix(c.Path, "/api2")
	if !ok {
		return c, nil
	}
	rest = strings.TrimSuffix(rest, "\n") // Perl's $ matches before a final newline
	format, rel, _ := strings.Cut(strings.TrimLeft(rest, "/"), "/")
	if !strings.HasPrefix(rest, "/") || strings.Contains(rest, "\n") || len(format) < 2 ||
		format[0] < 'a' || strings.Trim(format, "abcdefghijklmnopqrstuvwxyz0123456789") != "" {
		return c, refuse(501, "no such uri")
	}
	c.Format, c.Path = format, "/"+rel
	return c, nil
}

func (c *Call) checkAPI() error {
	if c.Format == "" {
		return die("no such file '%s'", c.Path)
	}
	if formats[c.Format] == "" {
		return refuse(501, "no formatter for uri %s, %s", c.Path, c.Format)
	}
	return nil
}

func mediaType(contentType string) string {
	if i := strings.IndexAny(contentType, ";,"); i >= 0 {
		return strings.TrimRight(contentType[:i], " \t")
	}
	return contentType
}

func checkBody(method, contentType string, length int64) error {
	switch {
	case length == 0:
		return nil
	case method != "POST" && method != "PUT":
		return refuse(501, "Unexpected content for method '%s'", method)
	case length > maxBodyBytes:
		return refuse(501, "for data too large")
	}
	switch mediaType(contentType) {
	case "", "0", "application/x-www-form-urlencoded", "application/json": // "0" is false in Perl
		return nil
	}
	return refuse(506, "upload 'Content-Type '%s' not implemented", contentType)
}

func (c *Call) readParams(contentType string, body []byte) (err error) {
	c.args = params{}
	if c.Method == http.MethodPost || c.Method == http.MethodPut {
		if mediaType(contentType) != "application/json" {
			c.args = decodeForm(string(body))
		} else if c.args, err = decodeJSON(body); err != nil {
			return err
		}
	}
	if c.query != "" {
		maps.Copy(c.args, decodeForm(c.query))
	}
	delete(c.args, "_dc")
	return nil
}

// resolve finds the route and merges the path's parameters with the others.
func (c *Call) resolve() error {
	r, inPath := routes().find(c.Method, c.Path)
	if r == nil {
		return refuse(501, "Method '%s %s' not implemented", c.Method, c.Path)
	}
	c.route, c.Route = r, r.path
	for _, key := range slices.Sorted(maps.Keys(inPath)) {
		if p, given := c.args[key]; given && p.text != inPath[key] {
			return badParam(key, "duplicate parameter (already defined in URI) with conflicting values!")
		}
		c.args[key] = param{text: inPath[key]}
	}
	c.Params = make(map[string]string, len(c.args))
	for key, p := range c.args {
		if p.shape == "" {
			c.Params[key] = p.text
		}
	}
	c.Node, c.VMID, c.NewID = c.Params["node"], parseVMID(c.Params["vmid"]), parseVMID(c.Params["newid"])
	return nil
}

// unescape decodes %XX and leaves a malformed escape as it is.
func unescape(s string) string {
	if !strings.Contains(s, "%") {
		return s
	}
	out := make([]byte, 0, len(s))
	for i := 0; i < len(s); i++ {
		b := [1]byte{s[i]}
		if s[i] == '%' && i+2 < len(s) {
			if _, err := hex.Decode(b[:], []byte(s[i+1:i+3])); err == nil {
				i += 2
			}
		}
		out = append(out, b[0])
	}
	return string(out)
}

// reference is a list or object, which Perl prints as its address.
func reference(shape string) param {
	return param{text: shape + "(0x55d0c0de0000)", shape: shape}
}

func decodeForm(data string) params {
	out := params{}
	if data = strings.TrimRight(data, "&;"); data == "" || data == "0" {
		return out
	}
	decode := func(s string) string { return unescape(strings.ReplaceAll(s, "+", " ")) }
	for pair := range strings.SplitSeq(strings.ReplaceAll(data, ";", "&"), "&") {
		key, value, hasValue := strings.Cut(pair, "=")
		value, _, _ = strings.Cut(value, "=")
		key, value = decode(key), strings.ToValidUTF8(decode(value), "\uFFFD")
		switch old, seen := out[key]; {
		case !hasValue:
			out[key] = param{shape: "null"}
		case !seen || old.shape == "null":
			out[key] = param{text: value}
		default:
			out[key] = reference("ARRAY")
		}
	}
	return out
}

func decodeJSON(body []byte) (params, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(body, &fields); err != nil {
		var syntax *json.SyntaxError
		if !errors.As(err, &syntax) {
			return nil, die("Not a HASH reference at %s line 978.", serverSource)
		}
		offset, before := int(syntax.Offset), "(end of string)"
		if !strings.HasPrefix(syntax.Error(), "unexpected end") {
			offset = max(offset-1, 0)
			before = strings.Trim(strconv.QuoteToASCII(string(body[offset:min(offset+20, len(body))])), `"`)
		}
		return nil, die(`malformed JSON string, neither tag, array, object, number, string or atom, `+
			`at character offset %d (before "%s") at %s line 934.`, offset, before, serverSource)
	}
	out := make(params, len(fields))
	for key, raw := range fields {
		out[key] = jsonParam(raw)
	}
	return out, nil
}

// jsonParam gives a valid JSON value the text that Perl would print for it.
func jsonParam(raw json.RawMessage) param {
	text := string(raw)
	switch raw[0] {
	case 'n':
		return param{shape: "null"}
	case 't', 'f':
		text = strconv.Itoa(flag(raw[0] == 't'))
	case '{':
		return reference("HASH")
	case '[':
		return reference("ARRAY")
	case '"':
		_ = json.Unmarshal(raw, &text)
	default:
		if strings.ContainsAny(text, ".eE") {
			f, _ := strconv.ParseFloat(text, 64)
			text = strconv.FormatFloat(f, 'g', 15, 64)
		}
	}
	return param{text: text}
}
