package upstream

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/pve"
)

const (
	// longestShared has room for the resources of 10,000 guests without compression.
	// allShared bounds the shared answers that are in memory at once. The rest are streamed.
	longestShared, allShared = 8 << 20, 32 << 20
	// slowCall is when a shared call is first suspected of hanging.
	slowCall = time.Second
)

// group is equal reads that share one call.
type group struct {
	// The request's context ends when the last reader has left.
	request *http.Request
	end     context.CancelFunc
	// answer may be read once done is closed.
	answer answer
	done   chan struct{}

	// readers counts those who have neither hung up nor read the answer. The sharer's mu guards it.
	readers int
}

// answer is a whole reply or an error. With neither, each reader asks for itself.
type answer struct {
	response *http.Response
	body     []byte
	err      error
	// made has what the readers have made of the body.
	made *madeOnce
}

func tooLong(resp *http.Response) bool {
	return resp.ContentLength < 0 || resp.ContentLength > longestShared
}

// fetch returns the first answer to a group's request. One call that hangs must not hold up
// all its readers, so another follows at growing intervals, but never more calls than readers.
func (s *sharer) fetch(l *line, r *http.Request, reads int) answer {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	answers := make(chan answer)
	for calls := 0; ; calls++ {
		var again <-chan time.Time
		if calls+1 < reads {
			again = time.After(slowCall << calls)
		}
		contain.Go(func() {
			var a answer
			contain.Each(func() { a = s.readWhole(l, r.Clone(ctx)) })
			select {
			case answers <- a:
			case <-ctx.Done():
				s.room.Release(int64(len(a.body)))
			}
		})
		select {
		case a := <-answers:
			return a
		case <-ctx.Done():
			return answer{}
		case <-again:
		}
	}
}

// readWhole takes the reply into memory, where no reader has to keep pace with another. A quick
// failure may be this call's alone, and is not passed on. A slow one is, or all would wait twice.
func (s *sharer) readWhole(l *line, r *http.Request) answer {
	began := time.Now()
	resp, err := s.call(l, r)
	quick := time.Since(began) < slowCall
	if err != nil && !quick {
		return answer{err: err}
	} else if err != nil {
		return answer{}
	}
	defer resp.Body.Close()
	if quick && resp.StatusCode != http.StatusOK || tooLong(resp) || !s.room.TryAcquire(resp.ContentLength) {
		return answer{}
	}
	body := make([]byte, resp.ContentLength)
	if _, err := io.ReadFull(resp.Body, body); err != nil {
		s.room.Release(resp.ContentLength)
		return answer{}
	}
	return answer{response: resp, body: body, made: &madeOnce{by: map[pve.Format]func() ([]byte, error){}}}
}

// copyFor gives one reader a response of its own, which calls closed once.
func (a answer) copyFor(r *http.Request, closed func()) *http.Response {
	resp := *a.response
	resp.Request, resp.Header = r, resp.Header.Clone()
	resp.Body = sharedBody{bytes.NewReader(a.body), a.made, sync.OnceFunc(closed)}
	return &resp
}

type sharedBody struct {
	*bytes.Reader
	*madeOnce
	closed func()
}

func (b sharedBody) Close() error {
	b.closed()
	return nil
}

// madeOnce makes a body a pve.Shared.
type madeOnce struct {
	mu sync.Mutex
	by map[pve.Format]func() ([]byte, error)
}

func (m *madeOnce) Once(format pve.Format, build func() ([]byte, error)) ([]byte, error) {
	m.mu.Lock()
	if m.by[format] == nil {
		m.by[format] = sync.OnceValues(build)
	}
	first := m.by[format]
	m.mu.Unlock()
	return first()
}
