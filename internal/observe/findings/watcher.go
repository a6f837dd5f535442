// Package findings notices the troubles that leave a machine hanging with no
// visible reason, and puts their cause and cure in words. It only listens: no
// answer to a client depends on it.
package findings

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/expiring"
	"github.com/pvegate/pvegate/internal/observe"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pve/access"
	"github.com/pvegate/pvegate/internal/store"
)

const (
	// defaultAfter outlasts a slow first boot.
	defaultAfter = 3 * time.Minute
	// ongoingFor keeps a finding past its last sighting, and eventFor one about a past event.
	ongoingFor = 30 * time.Minute
	eventFor   = 24 * time.Hour

	sweepEvery    = time.Second
	examineWithin = 15 * time.Second
	maxWaiting    = 256
)

// Options are the parts that a watcher works with.
type Options struct {
	Ledger *store.Ledger
	Access *access.Access
	Log    zerolog.Logger
	// After is how long a trouble must last to be a finding. Zero is three minutes.
	After time.Duration
}

// Watcher turns one replica's answers and decisions into findings, which all replicas share.
type Watcher struct {
	Options
	streaks streaks
	// drawn has the latest *drawing from each range that has yet to be counted, or is running low.
	drawn sync.Map
	// guests has the IDs that Proxmox listed when a range was last counted.
	guests expiring.Map[limits.Span, map[int]bool]
	// differSince is when the replicas' rules were first seen to differ.
	differSince time.Time
	// picks counts how often each user of k8s-proxmox has picked an ID since it last created a VM.
	picks expiring.Map[string, int]
	// pickedTwice says of each VM that it created whether a second machine may have picked its ID.
	pickedTwice expiring.Map[int, bool]
	// uploads has the IDs of the upload tasks that are being timed.
	uploads sync.Map
	// waiting holds the examinations, which ask Proxmox and so stay off the client's path.
	waiting chan func(context.Context)
	stop    context.CancelFunc
	wg      contain.Group
}

// Start begins to watch.
func Start(o Options) *Watcher {
	o.After = cmp.Or(o.After, defaultAfter)
	w := &Watcher{Options: o, waiting: make(chan func(context.Context), maxWaiting)}
	w.streaks = streaks{byGuest: map[int][]*streak{}, byCaller: map[string]int{}}
	var life context.Context
	life, w.stop = context.WithCancel(context.Background())
	w.wg.Keep(life, func() { w.run(life) })
	return w
}

// Close stops the watcher.
func (w *Watcher) Close() {
	w.stop()
	w.wg.Wait()
}

func (w *Watcher) run(life context.Context) {
	ticker := time.NewTicker(min(sweepEvery, w.After/2))
	defer ticker.Stop()
	for {
		select {
		case examine := <-w.waiting:
			ctx, cancel := context.WithTimeout(life, examineWithin)
			contain.Each(func() { examine(ctx) })
			cancel()
		case <-ticker.C:
			contain.Each(w.streaks.forgetOld, w.countRanges, w.compareReplicas,
				func() { w.judge(storageChanges) }, func() { w.judge(lockChanges) }, func() { w.judge(parkedChanges) }, w.raiseDue)
		case <-life.Done():
			return
		}
	}
}

// judge raises and clears the findings that follow from the records alone.
func (w *Watcher) judge(changes func(core.View) (raise []finding.Finding, cleared []string)) {
	changed := store.Read(w.Ledger, func(v core.View) bool {
		raise, cleared := changes(v)
		return len(raise)+len(cleared) > 0
	})
	if _, down := w.Ledger.Health(); !changed || down != nil {
		return
	}
	w.Ledger.Later(func(tx *core.Tx) {
		raise, cleared := changes(tx.View)
		for _, id := range cleared {
			finding.Clear(tx, id)
		}
		for _, f := range raise {
			finding.Raise(tx, f, eventFor)
		}
	})
}

// examine queues work, or drops it if the queue is full. A lasting trouble will be seen again.
func (w *Watcher) examine(work func(context.Context)) {
	select {
	case w.waiting <- work:
	default:
	}
}

// Saw hears of an answer to a client. The web UI's formats say 200 for an
// error, and a person sees that error anyway, so only JSON counts.
func (w *Watcher) Saw(o observe.Answer) {
	if o.Advice != nil && o.Advice.IfRefusal.MatchString(o.Reason) {
		w.raise(o.Advice.Finding, ongoingFor)
	}
	if o.Aside || o.Target.Format != pve.JSON || o.Status == http.StatusUnauthorized {
		return
	}
	if o.Offer.Bounds != (limits.Span{}) && (o.Status == http.StatusOK || !strings.HasPrefix(o.Reason, "pvegate: ")) {
		w.observeOffer(&o)
	}
	if o.Client.SkipsSetupAfterError && (o.Status != http.StatusOK || o.Ctx.Err() != nil) {
		w.observeStumble(&o)
	}
	if o.Client.Adopts {
		w.observeAdopter(&o)
	}
	if o.Client.HurriesISOs {
		w.observeUpload(&o)
	}
	if path := o.Target.Path; len(path) >= 4 && path[0] == "nodes" && (path[2] == pve.QEMU || path[2] == pve.LXC) {
		if vmid, err := strconv.Atoi(path[3]); err == nil && vmid >= pve.FirstID {
			w.observeGuest(&o, pve.Guest{Node: path[1], Type: path[2], VMID: vmid}, path[4:])
		}
	}
}

func (w *Watcher) observeGuest(o *observe.Answer, g pve.Guest, rest []string) {
	agent := len(rest) == 2 && rest[0] == "agent"
	switch {
	case o.Status == http.StatusOK && o.GuestMissing:
		w.findAtOnce(g, o)
	case o.Status == http.StatusOK:
		w.cured(finding.GuestMissing, g.VMID, o)
		if o.Request.Method != http.MethodGet {
			w.observeSetup(o, g.VMID, strings.Join(rest, "/"))
		}
		if o.Ctx.Err() == nil {
			w.cured(finding.Unclaimed, g.VMID, o)
		}
	case pve.SaysMissing(o.Reason), o.Status == http.StatusForbidden && o.Request.Method == http.MethodGet && !agent:
		w.failed(finding.GuestMissing, g, o, w.examineMissing)
		if o.Request.Method != http.MethodGet {
			w.findAtOnce(g, o)
		}
	}
	if agent {
		w.observeAgent(o, g, rest[1])
	}
}

// Hear handles a decision. It is safe to call twice with the same one.
func (w *Watcher) Hear(e event.Event) {
	if e.JobID != "" && e.Job == nil { // It was stored long ago, and its job has been forgotten.
		return
	}
	switch e.Decision {
	case finding.Raised:
		w.logFinding(e)
	case event.JobStarted:
		w.hearStart(e.Job)
	case event.JobJoined:
		w.over(e.VMID, finding.Unclaimed)
	case event.JobDone, event.JobFailed:
		w.hearEnd(e.Job)
		if e.Job.Asked.Effect == job.Removes {
			w.guests.DeleteFunc(func(bounds limits.Span) bool { return bounds.Has(e.Job.Asked.VMID) })
		}
	case event.DiskOrphaned:
		w.raise(orphaned(e.Job, e.Detail, cmp.Or(e.Node, e.Job.Asked.Node)), eventFor)
	case event.GuestElsewhere:
		w.raise(elsewhere(e.Job, e.Detail), ongoingFor)
	case event.LockLeft:
		w.raise(staleLock(e), ongoingFor)
	case event.StorageFull:
		w.raise(storageFull(e.Job, e.Detail), ongoingFor)
	case event.DiskFreed:
		storage, _, _ := strings.Cut(e.Detail, ":")
		w.clear(orphanID(e.VMID, e.Detail))
		w.clear(orphanID(e.VMID, core.UnnamedDisk+storage))
	case event.IDReleased:
		w.clear(finding.GuestID(finding.IDBypassed, e.VMID))
		w.clear(finding.GuestID(finding.IDLost, e.VMID))
	}
}

func (w *Watcher) logFinding(e event.Event) {
	f := w.finding(e.Detail)
	if f == nil { // Cured in the same commit.
		return
	}
	line := w.Log.Warn().Str("kind", string(f.Kind))
	if f.Caller != "" {
		line = line.Str("caller", f.Caller)
	}
	if f.VMID != 0 {
		line = line.Int("vmid", f.VMID)
	}
	if f.Background != "" {
		line = line.Str("background", f.Background)
	}
	line.Str("title", f.Title).Str("cause", f.Cause).Str("cure", f.Cure).Msg(string(finding.Raised))
}

func (w *Watcher) finding(id string) *finding.Finding {
	return store.Read(w.Ledger, func(v core.View) *finding.Finding { return finding.Get(v, id) })
}

func (w *Watcher) raise(f finding.Finding, lasts time.Duration) {
	w.Ledger.Later(func(tx *core.Tx) { finding.Raise(tx, f, lasts) })
}

// clear leaves the store alone if there is nothing to clear, which is nearly always.
func (w *Watcher) clear(id string) {
	if f := w.finding(id); f != nil {
		w.Ledger.Later(func(tx *core.Tx) { finding.Clear(tx, f.ID()) })
	}
}

func callerOf(o *observe.Answer) string { return pve.CredentialOf(o.Request.Header).Name() }

func aboutGuest(kind finding.Kind, vmid int, caller string) finding.Finding {
	return finding.Finding{Kind: kind, Subject: strconv.Itoa(vmid), VMID: vmid, Caller: caller}
}

// label names a guest for people.
func label(vmid int, name string) string {
	if name == "" {
		return strconv.Itoa(vmid)
	}
	return strconv.Itoa(vmid) + " " + finding.Quoted(name)
}

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }
