package harm

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

const (
	memoryLimit = 200_000_000
	formType    = "application/x-www-form-urlencoded"
	jsonType    = "application/json"
)

// flood is one replica, and many requests that are sent to it at once.
type flood struct {
	*rig.Rig
	t       *testing.T
	replica *process
	root    rig.Caller
	// ctx ends when the senders are to hang up.
	ctx     context.Context
	senders sync.WaitGroup
	// ended counts the requests that are over, and answered those of them that got a reply.
	ended, answered atomic.Int64
}

// underFlood shows that the process has stayed small and still works for root once send returns.
func underFlood(t *testing.T, send func(*flood)) {
	timings := pvesim.Fast()
	timings.StorageLockTimeout = time.Hour // A held allocation keeps the queue from draining.
	r := startForCap(t, rig.Options{Sim: pvesim.Config{Timings: timings}, YAML: eager, Patience: 4 * time.Minute})
	addVM(r, 300, "shared")
	ctx, hangUp := context.WithCancel(r.Ctx)
	f := &flood{Rig: r, t: t, replica: serveUnderCap(t, r), ctx: ctx}
	f.root = r.Root(rig.Terraform).At(f.replica.URL)
	defer f.senders.Wait()
	defer hangUp()
	send(f)
	f.requireSmall()
	require.Equal(t, "OK", f.root.Run(f.root.Destroy(300)))
	t.Logf("peak resident memory: %d MB", f.requireSmall()/1e6)
}

func (f *flood) requireSmall() int {
	f.t.Helper()
	peak := f.replica.peakResident()
	require.Less(f.t, peak, memoryLimit, "peak resident memory")
	return peak
}

func (f *flood) caller(token pvesim.Token) rig.Caller {
	return f.Caller(token, rig.Terraform).At(f.replica.URL)
}

// post sends a request in the background. Any answer will do, a refusal included.
func (f *flood) post(c rig.Caller, path, contentType string, body io.Reader, length int) {
	require.LessOrEqual(f.t, length, pve.MaxBody, "it would be refused unread")
	req, err := http.NewRequestWithContext(f.ctx, http.MethodPost, c.Base+"/api2/json/"+path, body)
	require.NoError(f.t, err)
	req.Header, req.ContentLength = c.Header.Clone(), int64(length)
	req.Header.Set("Content-Type", contentType)
	f.senders.Go(func() {
		defer f.ended.Add(1)
		if resp, err := c.HTTP.Do(req); err == nil {
			f.answered.Add(1)
			_ = resp.Body.Close()
		}
	})
}

func (f *flood) awaitAnswers() {
	f.t.Helper()
	f.senders.Wait()
	f.replica.requireAlive()
	require.NoError(f.t, f.Ctx.Err(), "some requests were never answered")
	require.Positive(f.t, f.answered.Load())
}

// The memory tests take turns, since each keeps two cores busy.

func TestCreatesWithManyParametersStayUnderTheMemoryLimit(t *testing.T) {
	form, object := numbered("%x=", "&", 84_000), numbered(`"%x":0`, ",", 57_000)
	nobody := func(r *rig.Rig, _ int) pvesim.Token { return r.Sim.BlindToken() }
	root := func(r *rig.Rig, _ int) pvesim.Token { return r.Sim.RootToken() }
	builders := func(r *rig.Rig, i int) pvesim.Token { return builder(r, fmt.Sprintf("team%d@pve", i)) }
	for name, input := range map[string]struct {
		token   func(r *rig.Rig, i int) pvesim.Token
		callers int
		json    bool
	}{
		"forms without privilege": {nobody, 1, false},
		"JSON without privilege":  {nobody, 1, true},
		"forms from root":         {root, 1, false},
		"JSON from root":          {root, 1, true},
		"forms from many callers": {builders, 60, false},
	} {
		t.Run(name, func(t *testing.T) {
			underFlood(t, func(f *flood) {
				// The simulator would spend its time on naming each parameter in its refusal.
				f.Sim.Inject(pvesim.RouteCreate, 60, pvesim.Fault{Status: http.StatusBadRequest, Reason: "Parameter verification failed."})
				var callers []rig.Caller
				for i := range input.callers {
					callers = append(callers, f.caller(input.token(f.Rig, i)))
				}
				for i := range 60 {
					contentType, body := formType, fmt.Sprintf("vmid=%d&%s", 1000+i, form)
					if input.json {
						contentType, body = jsonType, fmt.Sprintf(`{"vmid":%d,%s}`, 1000+i, object)
					}
					f.post(callers[i%len(callers)], vms, contentType, strings.NewReader(body), len(body))
				}
				f.awaitAnswers()
			})
		})
	}
}

func TestLargeQueuedClonesStayUnderTheMemoryLimit(t *testing.T) {
	description := strings.Repeat("x", 500_000)
	for name, users := range map[string]int{"from one caller": 1, "from many callers": 40} {
		t.Run(name, func(t *testing.T) {
			underFlood(t, func(f *flood) {
				busy(f.Rig, f.replica.URL)
				var callers []rig.Caller
				for i := range users {
					callers = append(callers, f.Caller(builder(f.Rig, fmt.Sprintf("team%d@pve", i)), rig.Capmox).At(f.replica.URL))
				}
				for i := range 160 {
					body := fmt.Sprintf("full=1&newid=%d&description=%s", 1000+i, description)
					f.post(callers[i%users], clonePath, formType, strings.NewReader(body), len(body))
				}
				f.awaitAnswers()
				require.Positive(t, f.root.Overview().Counts.Queued)
			})
		})
	}
}

// stall is the end of a body that does not come until ctx ends.
type stall struct {
	ctx     context.Context
	reached *atomic.Int64
}

func (s stall) Read([]byte) (int, error) {
	s.reached.Add(1)
	<-s.ctx.Done()
	return 0, s.ctx.Err()
}

func TestBodiesThatNeverEndStayUnderTheMemoryLimit(t *testing.T) {
	const requests = 500
	body := "vmid=1000&description=" + strings.Repeat("x", 500_000)
	for name, token := range map[string]func(*pvesim.Sim) pvesim.Token{"without privilege": (*pvesim.Sim).BlindToken, "from root": (*pvesim.Sim).RootToken} {
		t.Run(name, func(t *testing.T) {
			underFlood(t, func(f *flood) {
				c := f.caller(token(f.Sim))
				require.True(t, c.Get("version").OK())
				var stalled atomic.Int64
				for range requests {
					f.post(c, vms, formType, io.MultiReader(strings.NewReader(body), stall{f.ctx, &stalled}), len(body)+1)
				}
				// A server that does not read may leave senders blocked, so not all need get that far.
				enough := time.Now().Add(15 * time.Second)
				f.Poll("the bodies have been sent", func() bool { return stalled.Load() == requests || time.Now().After(enough) })
				require.Positive(t, stalled.Load())
			})
		})
	}
}

func TestThousandsOfHeldRequestsStayUnderTheMemoryLimit(t *testing.T) {
	// Batches keep the handshakes from timing out.
	const requests, batch = 4000, 100
	underFlood(t, func(f *flood) {
		busy(f.Rig, f.replica.URL)
		c := f.caller(builder(f.Rig, "team@pve"))
		for sent := 1; sent <= requests; sent++ {
			body := fmt.Sprint("full=1&newid=", 10_000+sent)
			f.post(c, clonePath, formType, strings.NewReader(body), len(body))
			if sent%batch == 0 {
				f.requireSmall()
				f.root.AwaitOverview("each request is queued or answered", func(s status.Status) bool {
					return s.Counts.Queued+int(f.ended.Load()) >= sent
				})
			}
		}
		require.Greater(t, f.root.Overview().Counts.Queued, requests/2, "most were turned away, which costs nothing")
	})
}

func TestLargeBodiesThatFillTheBudgetKeepNoSmallWriteWaiting(t *testing.T) {
	underFlood(t, func(f *flood) {
		busy(f.Rig, f.replica.URL)
		const users, each = 4, 2
		for i := range users {
			c := f.caller(builder(f.Rig, fmt.Sprintf("team%d@pve", i)))
			for n := range each {
				body := fmt.Sprint("full=1&newid=", 10_000+each*i+n, "&description=")
				body += strings.Repeat("x", pve.MaxBody-len(body))
				f.post(c, clonePath, formType, strings.NewReader(body), len(body))
			}
		}
		f.root.AwaitOverview("each is held or answered", func(s status.Status) bool { return s.Counts.Queued+int(f.ended.Load()) >= users*each })
		require.Greater(t, f.root.Overview().Counts.Queued, users*each/2)
	})
}
