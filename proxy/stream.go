package proxy

import (
	"bufio"
	"maps"
	"net/http"
	"sync"

	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

// streamBuffer is all that a slow client keeps of its answer in memory. It is one TLS record.
const streamBuffer = 16 << 10

var streamBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, streamBuffer) }}

// stream sends an answer while it is being made. Nothing leaves before the buffer is full, so a short
// answer has a length, and an early failure is an ordinary error. A long answer is sent in chunks.
func (x *exchange) stream(s *pve.Stream) {
	out := &streamed{exchange: x, header: s.Header}
	buffer := streamBuffers.Get().(*bufio.Writer)
	buffer.Reset(out)
	defer streamBuffers.Put(buffer)
	defer buffer.Reset(nil)
	err := store.ErrRejected // Used if the route panics.
	contain.Each(func() { err = s.Write(buffer) })
	switch {
	case err == nil:
		out.complete = true
		_ = buffer.Flush() // It fails only if the client has gone.
	case !out.begun:
		x.write(x.failure(err))
	default:
		_ = x.failure(err)          // For the log.
		panic(http.ErrAbortHandler) // The broken connection tells the client that the answer is not whole.
	}
}

// streamed writes the status and headers just before the first bytes of the body.
type streamed struct {
	*exchange
	header          http.Header
	begun, complete bool
}

func (s *streamed) Write(p []byte) (int, error) {
	if !s.begun {
		s.begun = true
		s.observer.Saw(s.answer(&pve.Reply{Status: http.StatusOK, Reason: "OK"}))
		maps.Copy(s.w.Header(), s.header)
		if s.complete {
			s.setLength(len(p))
		}
	}
	return s.w.Write(p)
}
