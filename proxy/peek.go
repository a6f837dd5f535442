package proxy

import (
	"bytes"
	"io"
	"sync"
)

// maxPeek covers the few short fields that come before an upload's file, and the reply to a write.
const maxPeek = 16 << 10

// peek lets read see the start of a body, and returns a body that still has all of it.
func peek(body io.ReadCloser, limit int64, read func(io.Reader)) io.ReadCloser {
	var start bytes.Buffer
	read(io.TeeReader(io.LimitReader(body, limit), &start))
	return struct {
		io.Reader
		io.Closer
	}{io.MultiReader(&start, body), body}
}

// overhear returns a body that reads as this one does, and hands its start to heard before the last of it is read or it is closed.
func overhear(body io.ReadCloser, heard func(start []byte)) io.ReadCloser {
	o := &overheard{ReadCloser: body}
	o.tell = sync.OnceFunc(func() { heard(o.start) })
	return o
}

type overheard struct {
	io.ReadCloser
	start []byte
	tell  func()
}

func (o *overheard) Read(p []byte) (int, error) {
	n, err := o.ReadCloser.Read(p)
	if o.start = append(o.start, p[:min(n, maxPeek-len(o.start))]...); err != nil {
		o.tell()
	}
	return n, err
}

func (o *overheard) Close() error {
	o.tell()
	return o.ReadCloser.Close()
}
