package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests run on synctest's clock, so their times are exact whatever the machine's load.

const (
	resourceList = "/api2/json/cluster/resources"
	listLength   = 10
	listTakes    = 100 * time.Millisecond
)

// lister stands for Proxmox behind a sharer. Each answer's body is the number of its call.
type lister struct {
	*sharer
	calls, open atomic.Int64
	// alter may change the answer to a call, or delay it.
	alter func(call int64, resp *http.Response) error
}

// withLister also checks that the sharer keeps nothing once its readers are done.
func withLister(t *testing.T, test func(*testing.T, *lister)) {
	synctest.Test(t, func(t *testing.T) {
		p := &lister{alter: func(int64, *http.Response) error { return nil }}
		p.sharer = ShareLists(roundTripFunc(p.serve)).(*sharer)
		test(t, p)
		time.Sleep(time.Second)
		synctest.Wait()
		require.Empty(t, p.lines)
		require.Zero(t, p.open.Load(), "calls still open")
		require.True(t, p.room.TryAcquire(allShared), "memory not given back")
	})
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (p *lister) serve(r *http.Request) (*http.Response, error) {
	call := p.calls.Add(1)
	p.open.Add(1)
	defer p.open.Add(-1)
	resp := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Server": {"pve"}}, Request: r}
	resp.Body, resp.ContentLength = io.NopCloser(strings.NewReader(fmt.Sprintf("%*d", listLength, call))), listLength
	time.Sleep(listTakes)
	if err := p.alter(call, resp); err != nil {
		return nil, err
	}
	return resp, r.Context().Err()
}

func hang(resp *http.Response) error {
	<-resp.Request.Context().Done()
	return resp.Request.Context().Err()
}

type reading struct {
	call   int64
	status int
	took   time.Duration
	err    error
}

func (p *lister) read(r *http.Request) (got reading) {
	began := time.Now()
	resp, err := p.RoundTrip(r)
	if err != nil {
		return reading{err: err, took: time.Since(began)}
	}
	defer resp.Body.Close()
	resp.Header.Del("Server") // As the proxy does with some.
	body, err := io.ReadAll(resp.Body)
	got.call, _ = strconv.ParseInt(strings.TrimSpace(string(body)), 10, 64)
	got.status, got.took, got.err = resp.StatusCode, time.Since(began), err
	return got
}

// start begins n reads, and returns once all are waiting.
func (p *lister) start(ctx context.Context, n int) <-chan reading {
	readings := make(chan reading, n)
	var readers sync.WaitGroup
	for range n {
		readers.Go(func() { readings <- p.read(newRequest(ctx, http.MethodGet, resourceList, nil)) })
	}
	go func() { readers.Wait(); close(readings) }()
	synctest.Wait()
	return readings
}

func TestAFewEqualReadsWaitForNothing(t *testing.T) {
	withLister(t, func(t *testing.T, p *lister) {
		for range 3 {
			for got := range p.start(t.Context(), workers) {
				require.Equal(t, listTakes, got.took)
			}
		}
		require.EqualValues(t, 3*workers, p.calls.Load())
	})
}

func TestBusyClientsShareCallsAndGetNoAnswerOlderThanTheirRequest(t *testing.T) {
	withLister(t, func(t *testing.T, p *lister) {
		const clients, each = 20, 50
		var readers sync.WaitGroup
		for client := range clients {
			readers.Go(func() {
				for range each {
					time.Sleep(time.Duration(client) * time.Millisecond)
					sentBefore := p.calls.Load()
					got := p.read(get(resourceList))
					assert.NoError(t, got.err)
					assert.Greater(t, got.call, sentBefore)
					assert.LessOrEqual(t, got.took, gatherWithin+listTakes)
				}
			})
		}
		readers.Wait()
		require.Less(t, p.calls.Load(), int64(each+10), "nearly every call serves all clients")
	})
}

func TestOnlyEqualReadsOfAListAreShared(t *testing.T) {
	with := func(name, value string) *http.Request {
		r := get(resourceList)
		r.Header.Set(name, value)
		return r
	}
	elsewhere := get(resourceList)
	elsewhere.Host = "other.example"
	shared := []*http.Request{
		get(resourceList), get(resourceList + "?type=vm"), get("/api2/extjs/cluster/resources"), elsewhere,
		get("/api2/json/nodes/a/qemu"), get("/api2/json/nodes/b/qemu"), get("/api2/json/nodes/a/lxc/"),
		get("/api2/json/nodes/a/storage/s/content?content=iso"), with("Accept-Encoding", "gzip"),
		with("Authorization", "PVEAPIToken=a@pve!t=1"), with("Authorization", "PVEAPIToken=a@pve!t=2"), with("Cookie", "PVEAuthCookie=1"),
	}
	unshared := []*http.Request{
		get("/api2/json/cluster/nextid"), get("/api2/json/nodes/a/qemu/100/config"), get("/api2/json/nodes/a/storage/s/content/v"),
		newRequest(context.Background(), http.MethodPost, "/api2/json/nodes/a/qemu", nil),
		newRequest(context.Background(), http.MethodGet, resourceList, strings.NewReader("type=vm")),
	}
	withLister(t, func(t *testing.T, p *lister) {
		const each = 10
		var readers sync.WaitGroup
		var askers sync.Map
		for i, r := range append(shared, unshared...) {
			for range each {
				readers.Go(func() {
					first, _ := askers.LoadOrStore(p.read(r.Clone(t.Context())).call, i)
					assert.Equal(t, i, first, "%s got another's answer", r.URL)
				})
			}
		}
		readers.Wait()
		require.EqualValues(t, len(shared)*(workers+1)+len(unshared)*each, p.calls.Load())
	})
}

func TestHungCallsHoldUpNoOtherReadForLong(t *testing.T) {
	for hung, want := range map[int64]time.Duration{workers: gatherWithin + listTakes, workers + 1: gatherWithin + slowCall + listTakes} {
		withLister(t, func(t *testing.T, p *lister) {
			p.alter = func(call int64, resp *http.Response) error {
				if call <= hung {
					return hang(resp)
				}
				return nil
			}
			ctx, hangUp := context.WithCancel(t.Context())
			defer hangUp()
			p.start(ctx, workers)
			for got := range p.start(t.Context(), 10) {
				require.Equal(t, reading{call: hung + 1, status: http.StatusOK, took: want}, got)
			}
		})
	}
}

func TestAGroupMakesNoMoreCallsThanItHasReadersAndEndsThemWhenAllHaveLeft(t *testing.T) {
	withLister(t, func(t *testing.T, p *lister) {
		p.alter = func(_ int64, resp *http.Response) error { return hang(resp) }
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		for got := range p.start(ctx, workers+4) {
			require.ErrorIs(t, got.err, context.DeadlineExceeded)
		}
		require.EqualValues(t, workers+4, p.calls.Load())
	})
}

func TestAClientThatHangsUpFailsNoOther(t *testing.T) {
	for _, after := range []time.Duration{listTakes / 2, listTakes * 3 / 2} { // Before the shared call is sent, and during it.
		withLister(t, func(t *testing.T, p *lister) {
			p.start(t.Context(), workers)
			ctx, cancel := context.WithTimeout(t.Context(), after)
			defer cancel()
			first := p.start(ctx, 1)
			for got := range p.start(t.Context(), 5) {
				require.Equal(t, reading{call: workers + 1, status: http.StatusOK, took: 2 * listTakes}, got)
			}
			require.Equal(t, reading{err: context.DeadlineExceeded, took: after}, <-first)
		})
	}
}

func TestAGroupThatAllHaveLeftIsNeitherSentNorJoined(t *testing.T) {
	withLister(t, func(t *testing.T, p *lister) {
		p.start(t.Context(), workers)
		ctx, hangUp := context.WithCancel(t.Context())
		gone := p.start(ctx, 1)
		hangUp()
		require.ErrorIs(t, (<-gone).err, context.Canceled)
		require.Equal(t, reading{call: workers + 1, status: http.StatusOK, took: 2 * listTakes}, <-p.start(t.Context(), 1))
	})
}

func TestClientsThatDoNotReadStallNoOtherAndHoldBoundedMemory(t *testing.T) {
	withLister(t, func(t *testing.T, p *lister) {
		const roomFor, taken = 4, allShared - 4*listLength
		require.True(t, p.room.TryAcquire(taken))
		defer p.room.Release(taken)
		for round := range roomFor + 1 {
			p.start(t.Context(), workers)
			other := p.start(t.Context(), 1)
			unread, err := p.RoundTrip(get(resourceList))
			require.NoError(t, err)
			defer unread.Body.Close()
			require.Equal(t, http.StatusOK, (<-other).status)
			_, held := unread.Body.(sharedBody)
			require.Equal(t, round < roomFor, held)
			synctest.Wait()
		}
	})
}

func TestListsTooLongToHoldAreStreamedToEachReader(t *testing.T) {
	for _, length := range []int64{longestShared + 1, -1} {
		withLister(t, func(t *testing.T, p *lister) {
			p.alter = func(_ int64, resp *http.Response) error { resp.ContentLength = length; return nil }
			early := p.start(t.Context(), workers+5)
			time.Sleep(listTakes * 3 / 2)
			require.Equal(t, listTakes, (<-p.start(t.Context(), 1)).took, "once the length is known, nobody waits")
			calls := map[int64]bool{}
			for got := range early {
				require.NoError(t, got.err)
				calls[got.call] = true
			}
			require.Len(t, calls, workers+5)
		})
	}
}

func TestOnlyASlowFailureIsShared(t *testing.T) {
	failures := map[string]func(*http.Response) error{
		"error":  func(*http.Response) error { return errors.New("cut") },
		"status": func(resp *http.Response) error { resp.StatusCode = http.StatusInternalServerError; return nil },
		"body": func(resp *http.Response) error {
			resp.Body = io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))
			return nil
		},
	}
	for name, fail := range failures {
		t.Run(fmt.Sprint("quick ", name), func(t *testing.T) {
			withLister(t, func(t *testing.T, p *lister) {
				p.alter = func(call int64, resp *http.Response) error {
					if call == workers+1 {
						return fail(resp)
					}
					return nil
				}
				for got := range p.start(t.Context(), workers+5) {
					require.NoError(t, got.err)
					require.Equal(t, http.StatusOK, got.status)
				}
			})
		})
	}
	for _, name := range []string{"error", "status"} {
		t.Run(fmt.Sprint("slow ", name), func(t *testing.T) {
			withLister(t, func(t *testing.T, p *lister) {
				const failsAfter = 30 * time.Second
				p.alter = func(_ int64, resp *http.Response) error {
					select {
					case <-time.After(failsAfter):
					case <-resp.Request.Context().Done():
					}
					return failures[name](resp)
				}
				for got := range p.start(t.Context(), workers+5) {
					require.NotEqual(t, http.StatusOK, got.status)
					require.LessOrEqual(t, got.took, gatherWithin+listTakes+failsAfter)
				}
			})
		})
	}
}
