// Package trail puts every write into the log, and into the history if it is not there as a job. It learns how their
// tasks end from their clients' own polls. It keeps no parameter's value, and no call ever waits for it.
package trail

import (
	"context"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/expiring"
	"github.com/pvegate/pvegate/internal/observe"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

// backlog bounds the lines that wait for a slow log, and the tasks that wait for their logs to be read.
const backlog = 4096

// Options are the parts that a trail works with.
type Options struct {
	Ledger *store.Ledger
	Log    zerolog.Logger
}

// Trail is safe for concurrent use.
type Trail struct {
	Options
	lines chan line
	// skipped counts the lines for which there was no room.
	skipped atomic.Int64
	// ends has the work on tasks that have ended, and seen the IDs of the latest.
	ends chan func()
	seen expiring.Map[string, struct{}]
	life context.Context
	stop context.CancelFunc
	wg   contain.Group
}

// line is what the log says of a write.
type line struct {
	caller, address, method, path, task string
	status                              int
}

// Start begins to record.
func Start(o Options) *Trail {
	t := &Trail{Options: o, lines: make(chan line, backlog), ends: make(chan func(), backlog)}
	t.life, t.stop = context.WithCancel(context.Background())
	t.wg.Keep(t.life, func() { serve(t.life, t.lines, t.log) })
	t.wg.Keep(t.life, func() { serve(t.life, t.ends, func(record func()) { record() }) })
	return t
}

// serve handles what comes until life has ended and nothing is left.
func serve[T any](life context.Context, queue <-chan T, handle func(T)) {
	for {
		select {
		case next := <-queue:
			handle(next)
		case <-life.Done():
			if len(queue) == 0 {
				return
			}
		}
	}
}

// Close writes the last lines.
func (t *Trail) Close() {
	t.stop()
	t.wg.Wait()
}

// CatchUp returns once the ends of tasks that have been seen so far are noted, or ctx has ended.
func (t *Trail) CatchUp(ctx context.Context) {
	reached := make(chan struct{})
	select {
	case t.ends <- func() { close(reached) }:
	case <-ctx.Done():
	}
	select {
	case <-reached:
	case <-ctx.Done():
	}
}

// Saw hears of an answer to a client.
func (t *Trail) Saw(a observe.Answer) {
	if !a.NeedsBody() {
		return
	}
	reply := a.Heard
	if a.Relayed {
		reply = reply.From(a.Target.Format)
	}
	switch {
	case a.IsWrite():
		t.sawWrite(a, reply)
	case !a.Relayed || !reply.OK():
	case a.GivesID():
		if vmid, given := pve.ParseVMID(pve.Entry(reply.Body).Text("data")); given {
			t.Ledger.NoteGiven(vmid)
		}
	default:
		t.sawPoll(a, reply)
	}
}

func (t *Trail) sawWrite(a observe.Answer, reply *pve.Reply) {
	call := entryOf(a, reply)
	if !a.IsJob {
		t.Ledger.Note(call)
	}
	select {
	case t.lines <- line{call.Asked.Caller, a.Host, call.Asked.Method, call.Asked.Path, call.Reply.TaskID, reply.Status}:
	default:
		t.skipped.Add(1)
	}
}

func (t *Trail) log(l line) {
	if skipped := t.skipped.Swap(0); skipped > 0 {
		t.Log.Warn().Int64("writes", skipped).Msg("the log was too slow for some writes; the history has them")
	}
	entry := t.Log.Info().Str("caller", l.caller).Str("address", l.address).Str("method", l.method).Str("path", l.path).Int("status", l.status)
	if l.task != "" {
		entry = entry.Str("task", l.task)
	}
	entry.Msg("write")
}
