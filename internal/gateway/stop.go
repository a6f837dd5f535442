package gateway

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/engine"
)

const (
	// quietAfter outlasts the pauses of a client at work. Telmate's provider and capmox pause for 10 s.
	quietAfter = 15 * time.Second
	lookEvery  = 50 * time.Millisecond
	sayEvery   = 10 * time.Second

	// requestsEndWithin and handOverWithin together are the half minute that a supervisor must allow beyond stop-wait.
	requestsEndWithin = 20 * time.Second
	handOverWithin    = 7 * time.Second
)

// Stop ends the replica without failing a client. If another will take its place, it hands its jobs over. That
// is a live peer, or with restart set, the next process on an inherited socket. If none will, it finishes first.
func (g *Gateway) Stop(restart bool) error {
	defer g.Close()
	g.engine.Withdraw()
	if restart && g.comesBack() {
		// No connection is accepted from now until the next process starts, so no slow request may be left.
		g.serveUntil(func(left engine.Remaining) bool { return int(g.activity.writes.Load()) <= left.Held }, func() {})
	} else {
		g.serveUntil(func(left engine.Remaining) bool { return left.Jobs+left.Results == 0 && !g.clientsAtWork(left) }, g.engine.CloseQueue)
		if !g.engine.HasPeer() {
			g.engine.CloseQueue()
		}
	}

	g.stopping.Store(true)
	g.engine.Leave()
	requests, cancel := context.WithTimeout(context.Background(), requestsEndWithin)
	defer cancel()
	if err := g.server.Shutdown(requests); err != nil {
		g.log.Warn().Err(err).Msg("some requests were still open, and were cut")
	}
	g.trail.CatchUp(requests)
	handOver, cancel := context.WithTimeout(context.Background(), handOverWithin)
	defer cancel()
	defer g.Observer.CatchUp()
	return g.engine.Stop(handOver)
}

// comesBack reports whether a new process would start, and would find the clients of this one waiting at its socket.
func (g *Gateway) comesBack() bool {
	if !g.server.Inherited() || g.options.Reread == nil {
		return false
	}
	next, err := g.options.Reread()
	if err != nil {
		g.log.Warn().Err(err).Msg("pvegate will not start again with these settings")
		return false
	}
	_, restart := g.options.Settings.Changes(next)
	return !slices.ContainsFunc(restart, func(name string) bool {
		return slices.Contains([]string{"listen", "data-dir", "secret-key", "redis-url", "redis-prefix"}, name)
	})
}

func (g *Gateway) clientsAtWork(left engine.Remaining) bool {
	quiet := cmp.Or(g.options.QuietAfter, quietAfter)
	return left.Idle < quiet || g.activity.within(quiet)
}

// serveUntil returns when done, when a peer appears, or when stop-wait is over. In its last
// fifth a queued job could not be expected to end and be read, so then it calls nearlyOver.
func (g *Gateway) serveUntil(done func(engine.Remaining) bool, nearlyOver func()) {
	limit := g.settings.Load().StopWait
	g.stopsBy.Store(new(g.Ledger.Now().Add(limit)))
	for began, said := time.Now(), -sayEvery; ; time.Sleep(lookEvery) {
		left, waited := g.engine.Remaining(), time.Since(began)
		switch {
		case done(left), g.engine.HasPeer(), limit == 0:
			return
		case waited >= limit:
			g.log.Warn().Int("jobs", left.Jobs).Int("unread_results", left.Results).
				Msg("stop-wait is over; jobs that have a task ID go on at the next start")
			return
		case waited >= limit-limit/5:
			nearlyOver()
		}
		if waited-said >= sayEvery {
			said = waited
			g.log.Info().Int("jobs", left.Jobs).Int("unread_results", left.Results).Bool("clients_at_work", g.clientsAtWork(left)).
				Stringer("at_most", (limit-waited).Round(time.Second)).Str("waits_for", g.source().Status(status.Operator, 0).Stopping.WaitsFor).
				Msg("finishing before the stop; a second signal stops at once")
		}
	}
}

// Close ends the replica at once, as a crash would.
func (g *Gateway) Close() {
	g.stopping.Store(true)
	g.reloading.Lock()
	defer g.reloading.Unlock()
	for _, release := range slices.Backward(g.closers) {
		release()
	}
	g.closers = nil
}
