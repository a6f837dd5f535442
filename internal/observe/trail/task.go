package trail

import (
	"bytes"
	"context"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/observe"
	"github.com/pvegate/pvegate/internal/pve"
)

const (
	readWithin = 10 * time.Second
	// seenFor is how long further polls of a task that has ended cost nothing.
	seenFor = time.Minute
	// maxPages bounds the reading of one task's log.
	maxPages = 10
	// otherNotesWithin outlasts the time for which another replica gathers its notes.
	otherNotesWithin = 2 * time.Second
)

// ended is a task that a client has seen to end. The client's credential is kept only in memory, until the log has been read.
type ended struct {
	engine  *engine.Engine
	proxmox pve.Client
	task    pve.UPID
	exit    string
}

func (t *Trail) sawPoll(a observe.Answer, reply *pve.Reply) {
	if _, known := t.seen.Get(a.Target.Path[3]); known || !bytes.Contains(reply.Body, []byte("exitstatus")) {
		return
	}
	status, _ := pve.Decode[pve.Params](reply) // Any other answer shows no end.
	task, valid := pve.ParseUPID(strings.Clone(a.Target.Path[3]))
	if !valid || status.Data["exitstatus"] == "" {
		return
	}
	t.seen.Put(task.String(), struct{}{}, time.Now().Add(seenFor))
	e := ended{a.Engine, a.Proxmox, task, status.Data["exitstatus"]}
	t.later(func() {
		if !t.record(e) && t.Ledger.Shared() {
			time.AfterFunc(otherNotesWithin, contain.Func(func() { t.later(func() { t.record(e) }) }))
		}
	})
}

// later drops the work if too much is waiting. The call then stays in the history as sent.
func (t *Trail) later(work func()) {
	select {
	case t.ends <- work:
	default:
	}
}

// record completes the entry of the call that started a task. It reports whether the history has one.
func (t *Trail) record(e ended) (found bool) {
	ctx, cancel := context.WithTimeout(t.life, readWithin)
	defer cancel()
	key := core.CallKey(e.task.String())
	call, _ := t.Ledger.ArchivedJob(ctx, key) // While the store is down, the end is not recorded.
	if call == nil {
		t.Ledger.FlushNotes(ctx)
		call, _ = t.Ledger.ArchivedJob(ctx, key)
	}
	if call == nil || call.Standing() != job.Sent {
		return call != nil
	}
	call.End = job.End{Outcome: job.Succeeded, Exit: e.exit, At: t.Ledger.Now()}
	if !pve.Succeeded(e.exit) {
		call.End.Outcome = job.FailedInProxmox
		if len(e.engine.KindOf(call).Tasks) == 0 { // As in errorOf, the words may repeat a value.
			call.End.Exit = "the task failed"
		}
	}
	if call.Asked.Watched {
		judge(call, e.exit, e.readLog(ctx, call))
	}
	t.Ledger.Note(*call)
	t.Log.Info().Str("caller", call.Asked.Caller).Str("task", call.Reply.TaskID).Str("outcome", string(call.End.Outcome)).Msg("task ended")
	return true
}

// readLog names the disks that the task has left behind, and returns its log. Only the log says so, even of a task that ends OK.
func (e ended) readLog(ctx context.Context, call *job.Job) (log []string) {
	newLog := e.engine.KindOf(call).NewLog
	if newLog == nil {
		return nil
	}
	anywhere := *call
	anywhere.Steps = []job.Step{{Lanes: []job.Lane{{Storage: job.AnyStorage}}}}
	reader := newLog(&anywhere, engine.Notes{})
	if reader == nil {
		return nil
	}
	for page := 0; len(log) == page*pve.LogPage; page++ {
		lines, err := e.proxmox.TaskLog(ctx, e.task, len(log))
		if err != nil || page == maxPages {
			call.End.Troubles |= job.LogUnread
			break
		}
		log = append(log, lines...)
	}
	for _, line := range log {
		reader.Read(line)
	}
	call.Orphans = reader.Orphans(pve.Succeeded(e.exit))
	return log
}
