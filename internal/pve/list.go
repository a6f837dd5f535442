package pve

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"io"
	"iter"
	"strconv"

	"github.com/buger/jsonparser"
)

// A ListReader starts with a small buffer, which grows only for an entry that does not fit.
const usualEntry, longestEntry = 4 << 10, 1 << 20

// Entry is one object of a list, in JSON. Reading a field does not decode the others.
type Entry []byte

// Text returns a field as Params would, or "" if there is none.
func (e Entry) Text(name string) string {
	value, kind, _, err := jsonparser.Get(e, name)
	if err != nil || kind == jsonparser.Null {
		return ""
	}
	text, _ := scalar(value, kind)
	return text
}

// Int returns a field that is a whole number, quoted or not, or else 0.
func (e Entry) Int(name string) int {
	value, _, _, _ := jsonparser.Get(e, name)
	n, _ := jsonparser.ParseInt(value)
	return int(n)
}

// With returns a copy in which a field is set.
func (e Entry) With(name, text string) Entry {
	changed, err := jsonparser.Set(bytes.Clone(e), marshal(text), name)
	if err != nil {
		return e
	}
	return changed
}

// ListReader reads a list from Proxmox one entry at a time, so its memory does not grow with the list.
type ListReader struct {
	// Total is the number of entries on all pages, if the list has pages. It is known once Entries has ended.
	Total int

	body    io.Closer
	scanner *bufio.Scanner
	// enter makes the next token the opening bracket of a value, and not the whole value.
	enter bool
	err   error
}

// OpenList sends a request whose data is a list. A reply that is not a success is the error.
func (c Client) OpenList(ctx context.Context, r Request) (*ListReader, error) {
	resp, err := c.open(ctx, r) //nolint:bodyclose // The ListReader closes it.
	if err != nil {
		return nil, err
	}
	return readList(resp.Body), nil
}

func readList(body io.ReadCloser) *ListReader {
	l := &ListReader{body: body, scanner: bufio.NewScanner(body)}
	l.scanner.Buffer(make([]byte, usualEntry), longestEntry)
	l.scanner.Split(l.split)
	return l
}

// Entries yields each entry as Proxmox spelled it. The bytes are valid only until the next one. Check Err afterwards.
func (l *ListReader) Entries() iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		if string(l.next(true)) != "{" {
			l.fail()
		}
		for name := range l.until("}") {
			switch string(name) {
			case `"data"`:
				if !l.data(yield) {
					return
				}
			case `"total"`:
				l.Total, _ = strconv.Atoi(string(bytes.Trim(l.next(false), `"`)))
			default:
				l.next(false)
			}
		}
	}
}

// data yields the entries, and reports whether more are wanted.
func (l *ListReader) data(yield func(Entry) bool) bool {
	switch string(l.next(true)) {
	case "null":
	case "[":
		for entry := range l.until("]") {
			if !yield(entry) {
				return false
			}
		}
	default:
		l.fail()
	}
	return true
}

// Shared is the body of one answer to several equal reads, which came with the same credential.
type Shared interface {
	// Once returns what the first reader to ask has built for a format.
	Once(format Format, build func() ([]byte, error)) ([]byte, error)
}

// Shared returns nil unless others are reading this very answer.
func (l *ListReader) Shared() Shared {
	shared, _ := l.body.(Shared)
	return shared
}

// Err says why Entries ended before the list did.
func (l *ListReader) Err() error { return l.err }

// Close gives up what has not been read.
func (l *ListReader) Close() { _ = l.body.Close() }

func (l *ListReader) fail() { l.err = cmp.Or(l.err, l.scanner.Err(), errShape) }

// until yields whole values up to a closing bracket.
func (l *ListReader) until(closing string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for {
			token := l.next(false)
			if l.err != nil || string(token) == closing || !yield(token) {
				return
			}
		}
	}
}

func (l *ListReader) next(enter bool) []byte {
	l.enter = enter
	if l.err != nil || !l.scanner.Scan() {
		l.fail()
		return nil
	}
	return l.scanner.Bytes()
}

// split finds the next bracket or value. It does not look inside a value, which makes it many times quicker than encoding/json.
func (l *ListReader) split(data []byte, _ bool) (advance int, token []byte, err error) {
	rest := bytes.TrimLeft(data, ",: \t\r\n")
	skipped := len(data) - len(rest)
	if len(rest) == 0 {
		return skipped, nil, nil
	}
	if first := rest[0]; first == '}' || first == ']' || (l.enter && (first == '{' || first == '[')) {
		return skipped + 1, rest[:1], nil
	}
	if end := plainObjectEnd(rest); end > 0 {
		return skipped + end, rest[:end], nil
	}
	_, _, end, err := jsonparser.Get(rest)
	if err != nil || end <= 0 || end >= len(rest) { // More must follow a value, or it may be half of a number.
		return skipped, nil, nil
	}
	return skipped + end, rest[:end], nil
}

// plainObjectEnd returns the length of the object that data begins with, if that has no other object and no escape in it, or else 0.
// Nearly every entry is so, and these searches take a tenth of the time of going byte by byte.
func plainObjectEnd(data []byte) int {
	end := bytes.IndexByte(data, '}')
	if data[0] != '{' || end < 0 {
		return 0
	}
	inside := data[1:end]
	if bytes.IndexByte(inside, '{') >= 0 || bytes.IndexByte(inside, '\\') >= 0 || bytes.Count(inside, []byte(`"`))%2 != 0 {
		return 0
	}
	return end + 1
}
