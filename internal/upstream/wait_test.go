package upstream

import (
	"context"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

func quickRounds(l *limits) { l.waitPause = time.Millisecond }

func waiting(req *http.Request, d time.Duration) *http.Request {
	return req.WithContext(WaitUntil(req.Context(), time.Now().Add(d)))
}

func TestCallsRideOutARestartOfPveproxy(t *testing.T) {
	c := newCluster(t, 1, func(l *limits) { quickRounds(l); hourlyQuorum(l) }, "a")
	c.token = c.RootToken()
	c.AddTemplate("a", 9000, "local-lvm")
	c.get(nextID)

	for _, req := range []*http.Request{get(nextID), post("/api2/json/nodes/a/qemu/9000/clone")} {
		c.Node("a").Down()
		c.pool.nodes[0].closeIdle(0)
		c.pool.setHealth(c.pool.nodes[0], nil)
		answer := make(chan string)
		go func() {
			text, _ := try(c.pool, waiting(c.signed(req), time.Minute))
			answer <- text
		}()
		eventually(t, func() bool { return !c.pool.Nodes()[0].Healthy })
		require.NoError(t, c.Node("a").Up())
		require.Contains(t, <-answer, "200 OK")
	}
	require.Equal(t, 1, c.Count(pvesim.RouteClone))
}

// failing returns a node that meets its first calls with fault.
func failing(t *testing.T, name string, times int32, fault func(call)) *fakeNode {
	var calls atomic.Int32
	return newFakeNode(t, name, func(c call) {
		if calls.Add(1) <= times {
			fault(c)
		} else {
			c.reply("200 OK", bothWords, name)
		}
	})
}

func answering(status string) func(call) {
	return func(c call) { c.reply(status, "Connection: close\r\n", "") }
}

func TestWaitingRepeatsOnlyWhatHasNotRun(t *testing.T) {
	const own, other, ok = "/api2/json/nodes/a/x", "/api2/json/nodes/z/x", "200 OK: a"
	hangUp, noDaemon := func(c call) { c.conn.Close() }, answering("595 "+refused)
	upload := uploadOf(strings.NewReader(strings.Repeat("x", 2*bufferSize)), 2*bufferSize)
	for name, test := range map[string]struct {
		fault func(call)
		req   *http.Request
		want  string
		calls int32
	}{
		"read, cut off":            {hangUp, get(own), ok, 11},
		"write, cut off":           {hangUp, post(own), "", 1},
		"read, no pvedaemon":       {noDaemon, get(own), ok, 11},
		"write, no pvedaemon":      {noDaemon, post(own), ok, 11},
		"cluster, no pvedaemon":    {noDaemon, post("/api2/json/pools"), ok, 11},
		"upload, no pvedaemon":     {noDaemon, upload, "595 Connection refused: ", 1},
		"write, not an upstream's": {noDaemon, post(other), "595 Connection refused: ", 1},
		"write, timed out":         {answering("596 Connection timed out"), post(own), "596 Connection timed out: ", 1},
	} {
		node := failing(t, "a", 10, test.fault)
		answer, err := try(newPool(t, quickRounds, node), waiting(test.req, time.Minute))
		require.Equal(t, test.want, answer, name)
		require.NotErrorIs(t, err, ErrNotSent, name)
		require.Equal(t, test.calls, node.calls.Load(), name)
	}
}

func TestWriteWaitsForItsUpstreamThoughAnotherAnswers(t *testing.T) {
	a, b := newFakeNode(t, "a", nil), failing(t, "b", 10, answering("595 "+refused))
	p := newPool(t, quickRounds, a, b)
	a.listener.Close()
	require.Equal(t, "595 Connection refused: ", do(t, p, post("/api2/json/nodes/a/x")))
	require.Equal(t, "200 OK: b", do(t, p, waiting(post("/api2/json/nodes/a/x"), time.Minute)))
}

func TestWaitEndsAsItsLastTryDid(t *testing.T) {
	const short = 100 * time.Millisecond
	node := newFakeNode(t, "a", answering("595 "+refused))
	p := newPool(t, quickRounds, node)
	require.Equal(t, "595 Connection refused: ", do(t, p, waiting(post("/x"), short)))

	node.listener.Close()
	began := time.Now()
	require.ErrorContains(t, requireFails(t, p, waiting(post("/x"), short), false), "refused")
	require.GreaterOrEqual(t, time.Since(began), short)

	// Each of these ends a wait of an hour.
	_ = requireFails(t, p, waiting(post("/x").WithContext(SendBy(t.Context(), time.Now().Add(short))), time.Hour), false)
	ctx, cancel := context.WithTimeout(t.Context(), short)
	defer cancel()
	require.ErrorIs(t, requireFails(t, p, waiting(post("/x").WithContext(ctx), time.Hour), false), context.DeadlineExceeded)
	time.AfterFunc(short, p.Close)
	require.ErrorIs(t, requireFails(t, p, waiting(post("/x"), time.Hour), false), errClosed)
}

func TestNobodyWaitsForANodeThatIsRefused(t *testing.T) {
	p := newPool(t, quickRounds, newFakeNode(t, "a", nil))
	p.Restrict(func(string, Identity) error { return os.ErrPermission })
	require.ErrorIs(t, requireFails(t, p, waiting(post("/x"), time.Hour), false), os.ErrPermission)
}

func TestWaitCutsADialShort(t *testing.T) {
	node := newFakeNode(t, "a", nil)
	p := newPool(t, func(l *limits) { quickRounds(l); l.dial = time.Hour }, node)
	node.listener.Close()
	mute, err := net.Listen("tcp", node.url.Host)
	require.NoError(t, err)
	defer mute.Close()
	// The first connection is dropped, and the next is never answered.
	go func() {
		if conn, err := mute.Accept(); err == nil {
			conn.Close()
		}
	}()
	_ = requireFails(t, p, waiting(post("/x"), 200*time.Millisecond), false)
}

func TestDeadNodeCostsOneRelay(t *testing.T) {
	a, b := newFakeNode(t, "a", answering("595 No route to host")), newFakeNode(t, "b", nil)
	p := newPool(t, quickRounds, a, b)
	for _, req := range []*http.Request{get("/api2/json/nodes/z/status"), waiting(get("/api2/json/nodes/z/status"), time.Minute)} {
		require.Equal(t, "595 No route to host: ", do(t, p, req))
		require.EqualValues(t, 1, a.calls.Swap(0))
	}
	require.Zero(t, b.calls.Load())
}

func TestBrokenLoginPageAloneIsNoOutage(t *testing.T) {
	c := newCluster(t, 1, nil, "a")
	c.Node("a").BreakLoginPage(true)
	require.NoError(t, c.pool.check(t.Context(), c.pool.nodes[0]))
	c.Inject("GET /access/domains", 1, pvesim.Fault{Status: http.StatusBadGateway})
	require.EqualError(t, c.pool.check(t.Context(), c.pool.nodes[0]), "it answers with status 500")
}
