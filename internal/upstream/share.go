package upstream

import (
	"context"
	"crypto/sha256"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/pvegate/pvegate/internal/contain"
)

const (
	// workers is how many calls Proxmox works on at once. A read behind that many equal ones
	// would wait there, so it loses nothing by waiting here, where others can join it.
	workers = 3
	// gatherWithin bounds that wait, as the calls ahead may hang.
	gatherWithin = 200 * time.Millisecond
)

// lists matches the reads that every tool makes, and whose cost grows with the cluster.
var lists = regexp.MustCompile(`^/api2/(json|extjs)/(cluster/resources|nodes/[^/?]+/(qemu|lxc|storage/[^/?]+/content))$`)

func isList(target string) bool {
	target, _, _ = strings.Cut(target, "?")
	switch target = strings.TrimSuffix(target, "/"); path.Base(target) {
	case "resources", "qemu", "lxc", "content": // This spares all other reads the pattern's cost.
		return lists.MatchString(target)
	}
	return false
}

type shareKey struct{}

// Share lets a read that is no list share a call too. It is for one that pvegate makes for each of many clients.
func Share(ctx context.Context) context.Context { return context.WithValue(ctx, shareKey{}, true) }

func shareable(r *http.Request) bool {
	return r.Method == http.MethodGet && r.ContentLength == 0 && !goesAsIs(r) && (isList(r.URL.RequestURI()) || r.Context().Value(shareKey{}) != nil)
}

// ShareLists returns a transport on which equal reads of a list share one call to next. A read
// joins only a call that has not been sent, so its answer is never older than its request.
func ShareLists(next http.RoundTripper) http.RoundTripper {
	return &sharer{next: next, room: semaphore.NewWeighted(allShared), lines: map[readSum]*line{}}
}

type sharer struct {
	next http.RoundTripper
	// room counts the bytes of shared answers that someone has yet to read.
	room *semaphore.Weighted

	mu    sync.Mutex
	lines map[readSum]*line
}

// readSum is the same for equal reads.
type readSum [sha256.Size]byte

// sumOf takes in every header, so that nothing which could change the answer is overlooked.
func sumOf(r *http.Request) readSum {
	head := appendHeader(make([]byte, 0, 1024), r.Host, r.URL.RequestURI())
	for _, name := range slices.Sorted(maps.Keys(r.Header)) {
		for _, value := range r.Header[name] {
			head = appendHeader(head, name, value)
		}
	}
	return sha256.Sum256(head)
}

// line is the queue of equal reads: the first few go alone, and those behind them gather in a
// group. It is forgotten with the last of them.
type line struct {
	sum readSum
	// ahead counts the reads whose calls have been sent.
	ahead int
	// waiting is the group whose call has not, if there is one.
	waiting *group
	// tooLong says that the latest answer could not have been shared.
	tooLong bool
}

func (s *sharer) RoundTrip(r *http.Request) (*http.Response, error) {
	if !shareable(r) {
		return s.next.RoundTrip(r)
	}
	l, g := s.enter(r)
	if g == nil {
		defer s.pass(l, 1)
		return s.call(l, r)
	}
	select {
	case <-g.done:
	case <-r.Context().Done():
		s.leave(l, g)
		return nil, r.Context().Err()
	}
	if g.answer.response != nil {
		return g.answer.copyFor(r, func() { s.leave(l, g) }), nil
	}
	if s.leave(l, g); g.answer.err != nil {
		return nil, g.answer.err
	}
	return s.next.RoundTrip(r)
}

// enter returns the group that r has joined, or nil if r is to be sent at once.
func (s *sharer) enter(r *http.Request) (*line, *group) {
	sum := sumOf(r)
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.lines[sum]
	if l == nil {
		l = &line{sum: sum}
		s.lines[sum] = l
	}
	if l.ahead < workers || l.tooLong {
		l.ahead++
		return l, nil
	}
	if l.waiting == nil {
		// The call must outlive the client that happened to come first.
		ctx, end := context.WithCancel(context.WithoutCancel(r.Context()))
		g := &group{request: r.Clone(ctx), end: end, done: make(chan struct{})}
		l.waiting = g
		overdue := time.AfterFunc(gatherWithin, contain.Func(func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if l.waiting == g {
				s.dispatch(l)
			}
		}))
		context.AfterFunc(ctx, contain.Func(func() { overdue.Stop() })) // A pending timer would keep the group's answer in memory.
	}
	l.waiting.readers++
	return l, l.waiting
}

// call sends a request, and notes whether the next answer will be worth waiting for.
func (s *sharer) call(l *line, r *http.Request) (*http.Response, error) {
	resp, err := s.next.RoundTrip(r)
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		l.tooLong = tooLong(resp)
	}
	return resp, err
}

// pass takes answered reads out of the line, which may be the waiting group's turn.
func (s *sharer) pass(l *line, reads int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.ahead -= reads; l.ahead < workers && l.waiting != nil {
		s.dispatch(l)
	}
	if l.ahead == 0 {
		delete(s.lines, l.sum)
	}
}

// dispatch closes the waiting group, and only then sends its call. The caller holds mu.
func (s *sharer) dispatch(l *line) {
	g, reads := l.waiting, l.waiting.readers
	l.waiting = nil
	l.ahead += reads
	contain.Go(func() {
		began := time.Now()
		contain.Each(func() { g.answer = s.fetch(l, g.request, reads) })
		close(g.done)
		context.AfterFunc(g.request.Context(), contain.Func(func() { s.room.Release(int64(len(g.answer.body))) }))
		// The next group waits a little longer, so that these clients can ask again and join it.
		// Otherwise two groups would alternate for good. It loses nothing: unshared, this many
		// reads would still be keeping Proxmox's workers busy.
		if reads > workers {
			time.Sleep(min(time.Since(began)/4, gatherWithin))
		}
		s.pass(l, reads)
	})
}

// leave takes a reader out of its group. When none is left, the call is cancelled and its answer freed.
func (s *sharer) leave(l *line, g *group) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if g.readers--; g.readers > 0 {
		return
	}
	g.end()
	if l.waiting == g {
		l.waiting = nil
	}
}
