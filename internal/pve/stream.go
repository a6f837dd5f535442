package pve

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"html"
	"net/http"
	"strconv"
	"sync"

	"github.com/klauspost/compress/gzip"
)

// Stream is a successful answer that is sent while it is being made. Any answer that can be
// long is one, because a Reply stays in memory for as long as its client takes to read it.
type Stream struct {
	Header http.Header
	// Write need not check its writes, which fail only if the client has gone.
	Write func(w *bufio.Writer) error
}

// TextFile is the answer that a browser saves under a name.
func TextFile(name string, lines []string) *Stream {
	s := &Stream{Header: header("text/plain"), Write: func(w *bufio.Writer) error {
		for _, line := range lines {
			_, _ = fmt.Fprintln(w, line)
		}
		return nil
	}}
	s.Header.Set("Content-Disposition", `attachment; filename="`+name+`"`)
	return s
}

// ListWriter takes the entries of a list that is being sent.
type ListWriter struct {
	// Total is the number of entries on all pages. As in Proxmox, 0 is left out.
	Total int

	w       *bufio.Writer
	format  Format
	entries int
}

// List is the answer whose entries fill puts, in the format that the client asked for.
func List(format Format, fill func(*ListWriter) error) *Stream {
	s := &Stream{Header: header(jsonType), Write: func(w *bufio.Writer) error {
		list := &ListWriter{w: w, format: format}
		list.write([]byte(`{"data":[`))
		if err := fill(list); err != nil {
			return err
		}
		list.end()
		return nil
	}}
	if format == HTMLJS {
		s.Header.Set("Content-Type", htmlType)
	}
	return s
}

var compressors = sync.Pool{New: func() any {
	w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // The level is valid.
	return w
}}

// Compressed returns the same answer with gzip. Its bytes are made only once for all who share a body.
func (s *Stream) Compressed(shared Shared, format Format) (*Stream, error) {
	packed, err := shared.Once(format, s.pack)
	header := s.Header.Clone()
	header.Set("Content-Encoding", "gzip")
	header.Set("Content-Length", strconv.Itoa(len(packed)))
	return &Stream{Header: header, Write: func(w *bufio.Writer) error {
		_, _ = w.Write(packed)
		return nil
	}}, err
}

func (s *Stream) pack() ([]byte, error) {
	var packed bytes.Buffer
	packer := compressors.Get().(*gzip.Writer)
	defer compressors.Put(packer)
	packer.Reset(&packed)
	w := bufio.NewWriterSize(packer, 64<<10)
	err := cmp.Or(s.Write(w), w.Flush(), packer.Close())
	return packed.Bytes(), err
}

// Put adds an entry.
func (l *ListWriter) Put(entry Entry) {
	if l.entries > 0 {
		_ = l.w.WriteByte(',')
	}
	l.entries++
	l.write(entry)
}

// Len is the number of entries so far.
func (l *ListWriter) Len() int { return l.entries }

func (l *ListWriter) end() {
	end := []byte("]")
	if l.format == ExtJS || l.format == HTMLJS {
		end = append(end, `,"success":1`...)
	}
	if l.Total > 0 {
		end = fmt.Appendf(end, `,"total":%d`, l.Total)
	}
	l.write(append(end, '}'))
}

func (l *ListWriter) write(text []byte) {
	if l.format == HTMLJS {
		text = []byte(html.EscapeString(string(text)))
	}
	_, _ = l.w.Write(text)
}
