package upstream

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func quickChecks(l *limits) {
	l.check, l.healthyEvery, l.unhealthyEvery, l.replyPoll = time.Second, 0, 10*time.Millisecond, 10*time.Millisecond
}

func TestRequestGoesStraightToItsNode(t *testing.T) {
	p := newPool(t, nil, newFakeNode(t, "a", nil), newFakeNode(t, "b", nil))
	require.Equal(t, "a", p.LocalName())
	for target, node := range map[string]string{
		"/api2/json/nodes/b/qemu": "b", "/api2/extjs/nodes/b?x=/": "b", "/api2/json/nodes/bb/qemu": "a",
		"/api2/json/nodes/localhost/qemu": "a", "/api2/json/version?/nodes/b": "a", "/pve2/x/nodes/b": "a",
	} {
		require.Equal(t, "200 OK: "+node, do(t, p, post(target)), target)
	}
}

func TestUnsentWriteMovesToTheNextNode(t *testing.T) {
	a, b, c := newFakeNode(t, "a", nil), newFakeNode(t, "b", nil), newFakeNode(t, "c", nil)
	p := newPool(t, nil, a, b, c)
	a.listener.Close()
	require.Equal(t, "200 OK: b", do(t, p, post("/api2/json/nodes/a/qemu")))
	require.Equal(t, "b", p.LocalName())
	require.False(t, p.Nodes()[0].Healthy)
	require.Contains(t, p.Nodes()[0].Error, "refused")
}

func TestWriteToNoNodeIsNotSent(t *testing.T) {
	a, b := newFakeNode(t, "a", nil), newFakeNode(t, "b", nil)
	p := newPool(t, nil, a, b)
	a.listener.Close()
	b.listener.Close()
	_ = requireFails(t, p, post("/x"), false)
	_ = requireFails(t, p, get("/x"), false)
}

func TestOnlyAReadIsRepeatedOnceSent(t *testing.T) {
	faults := map[string]func(call){"EOF": func(c call) { c.conn.Close() }}
	for _, status := range []string{"595", "596", "599"} {
		faults[status] = func(c call) { c.reply(status+" relay failed", "Connection: close\r\n", "") }
	}
	for name, fault := range faults {
		a, b := newFakeNode(t, "a", func(c call) {
			if c.RequestURI == "/warm" {
				c.reply("200 OK", bothWords, "")
			} else {
				fault(c)
			}
		}), newFakeNode(t, "b", nil)
		p := newPool(t, nil, a, b)
		do(t, p, get("/warm"))
		if name == "EOF" {
			_ = requireFails(t, p, post("/x"), true)
		} else {
			require.Equal(t, name+" relay failed: ", do(t, p, post("/x")))
		}
		require.EqualValues(t, 2, a.calls.Load())
		require.Zero(t, b.calls.Load())
		require.Equal(t, "200 OK: b", do(t, p, get("/x")))
	}
}

func TestRetriesOfAReadAreBounded(t *testing.T) {
	a, b := newFakeNode(t, "a", func(c call) { c.reply("595 No route to host", "", "") }), newFakeNode(t, "b", nil)
	require.Equal(t, "595 No route to host: ", do(t, newPool(t, nil, a), get("/x")))
	require.EqualValues(t, minReadAttempts, a.calls.Swap(0))

	require.Equal(t, "595 No route to host: ", do(t, newPool(t, func(l *limits) { l.retryWindow = 0 }, a), get("/x")))
	require.EqualValues(t, 1, a.calls.Load())

	require.Equal(t, "595 No route to host: ", do(t, newPool(t, nil, a, b), get("/api2/json/nodes/localhost/status")))
}

func TestUnhealthyNodesAreStillTried(t *testing.T) {
	a, b := newFakeNode(t, "a", nil), newFakeNode(t, "b", nil)
	p := newPool(t, nil, a, b)
	a.listener.Close()
	for _, n := range p.nodes {
		p.setHealth(n, errNoReply)
	}
	require.Equal(t, "200 OK: b", do(t, p, post("/x")))
}

func TestHungNodeLetsRequestsGoAndComesBack(t *testing.T) {
	t.Parallel()
	a, b := newFakeNode(t, "a", nil), newFakeNode(t, "b", nil)
	p := newPool(t, func(l *limits) { quickChecks(l); l.unhealthyReply = time.Second }, a, b)
	a.hung.Store(true)
	write := make(chan error)
	go func() {
		_, err := try(p, post("/x"))
		write <- err
	}()
	require.Equal(t, "200 OK: b", do(t, p, get("/x")))
	err := <-write
	require.ErrorIs(t, err, errNoReply)
	require.NotErrorIs(t, err, ErrNotSent)
	require.EqualValues(t, 1, b.calls.Load())

	a.hung.Store(false)
	eventually(t, func() bool { return p.LocalName() == "a" })
}

func TestHealthyNodeGetsLongerButNotForEver(t *testing.T) {
	t.Parallel()
	p := newPool(t, func(l *limits) {
		l.replyPoll, l.unhealthyReply, l.reply = time.Millisecond, 500*time.Millisecond, time.Second
	}, newFakeNode(t, "a", call.hang))
	began := time.Now()
	require.ErrorIs(t, requireFails(t, p, post("/x"), true), errNoReply)
	require.Greater(t, time.Since(began), time.Second)
}

func TestCancellationSaysWhetherTheRequestWasSent(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	p := newPool(t, nil, newFakeNode(t, "a", func(c call) { cancel(); c.hang() }))
	require.ErrorIs(t, requireFails(t, p, get("/x").WithContext(ctx), true), context.Canceled)
	require.ErrorIs(t, requireFails(t, p, get("/x").WithContext(ctx), false), context.Canceled)
	require.True(t, p.Nodes()[0].Healthy)
	p.Close()
	require.ErrorIs(t, requireFails(t, p, get("/x"), false), errClosed)
}

func TestSendByFencesTheFirstByteOnly(t *testing.T) {
	t.Parallel()
	fence := time.Now().Add(time.Second)
	node := newFakeNode(t, "a", func(c call) {
		time.Sleep(time.Until(fence))
		c.reply("200 OK", bothWords, "late")
	})
	p := newPool(t, nil, node)
	ctx := SendBy(t.Context(), fence)
	require.Equal(t, "200 OK: late", do(t, p, post("/x").WithContext(ctx)))
	_ = requireFails(t, p, post("/x").WithContext(ctx), false)
	_ = requireFails(t, p, post("/x").WithContext(SendBy(ctx, fence.Add(time.Hour))), false)
	require.EqualValues(t, 1, node.calls.Load())
	require.True(t, p.Nodes()[0].Healthy)
}

// The process is paused after it has passed every earlier check and holds a connection.
func TestPauseBeforeTheWriteSendsNothing(t *testing.T) {
	node := newFakeNode(t, "a", nil)
	p := newPool(t, nil, node)
	for _, pause := range []func(*request, *conn){
		func(r *request, _ *conn) { r.sendBy = time.Now() },
		func(_ *request, c *conn) { c.lastHeard = time.Now().Add(-p.limits.writeIdle) },
	} {
		do(t, p, get("/x"))
		r, c := request{Request: newRequest(t.Context(), http.MethodDelete, "/x", nil), pool: p}, p.nodes[0].take(false)
		require.NoError(t, r.prepare())
		pause(&r, c)
		require.ErrorIs(t, r.write(c), errTooLate)
		require.False(t, r.sent)
		c.abort()
	}
	require.EqualValues(t, 2, node.calls.Load())
}
