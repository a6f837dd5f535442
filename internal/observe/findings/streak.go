package findings

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/record"
	"github.com/pvegate/pvegate/internal/observe"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pve"
)

const (
	minFailures = 3
	// streakLapse outlasts the longest pause of a Kubernetes controller, 1,000 s.
	streakLapse      = 20 * time.Minute
	maxStreaks       = 10_000
	maxCallerStreaks = 1000
)

// streak is one caller's unbroken run of failures about one guest, on this replica.
type streak struct {
	kind                  finding.Kind
	caller                string
	first, last, examined time.Time
	failures              int
	ended                 atomic.Bool
}

type streaks struct {
	mu       sync.RWMutex
	byGuest  map[int][]*streak
	byCaller map[string]int
	total    int
}

// fail extends a streak, and returns it whenever it is due to be examined.
func (s *streaks) fail(kind finding.Kind, vmid int, caller string, after time.Duration) *streak {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	at := slices.IndexFunc(s.byGuest[vmid], func(k *streak) bool { return k.kind == kind && k.caller == caller })
	if at < 0 {
		if s.total >= maxStreaks || s.byCaller[caller] >= maxCallerStreaks {
			return nil
		}
		at = len(s.byGuest[vmid])
		s.index(vmid, &streak{kind: kind, caller: caller, first: now, examined: now}, +1)
	}
	k := s.byGuest[vmid][at]
	k.last = now
	k.failures++
	if k.failures < minFailures || now.Sub(k.examined) < after {
		return nil
	}
	k.examined = now
	return k
}

func (s *streaks) any(vmid int) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.byGuest[vmid] != nil
}

// end ends the streaks of a kind. An empty caller means all.
func (s *streaks) end(kind finding.Kind, vmid int, caller string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop(vmid, func(k *streak) bool { return k.kind == kind && (caller == "" || k.caller == caller) })
}

func (s *streaks) forgetOld() {
	s.mu.Lock()
	defer s.mu.Unlock()
	lapsed := time.Now().Add(-streakLapse)
	for vmid := range s.byGuest {
		s.drop(vmid, func(k *streak) bool { return k.last.Before(lapsed) })
	}
}

func (s *streaks) drop(vmid int, over func(*streak) bool) {
	for _, k := range slices.Clone(s.byGuest[vmid]) {
		if over(k) {
			k.ended.Store(true)
			s.index(vmid, k, -1)
		}
	}
}

// index adds a streak if sign is +1, and removes it if sign is -1.
func (s *streaks) index(vmid int, k *streak, sign int) {
	record.List(s.byGuest, vmid, k, sign)
	record.Count(s.byCaller, k.caller, sign)
	s.total += sign
}

// trouble is a streak that has lasted, with the last answer in it.
type trouble struct {
	// Finding is filled in except for its text.
	finding.Finding
	guest   pve.Guest
	proxmox pve.Client
	status  int
	reason  string
	since   time.Time
}

// failed counts a failure. Once they have lasted, describe looks into them with
// the caller's own credential, and reports whether they are a finding.
func (w *Watcher) failed(kind finding.Kind, g pve.Guest, o *observe.Answer, describe func(context.Context, *trouble) bool) {
	caller := callerOf(o)
	if caller == "" {
		return
	}
	k := w.streaks.fail(kind, g.VMID, caller, w.After)
	if k == nil {
		return
	}
	t := &trouble{aboutGuest(kind, g.VMID, caller), g, w.Access.Client(o.Request), o.Status, o.Reason, k.first}
	w.examine(func(ctx context.Context) {
		if w.Access.Verify(ctx, t.proxmox, false) != nil || !describe(ctx, t) {
			return
		}
		f := t.Finding
		w.Ledger.Later(func(tx *core.Tx) {
			// It stays with the caller who met it first.
			if old := finding.Get(tx.View, f.ID()); !k.ended.Load() && (old == nil || old.Caller == caller) {
				finding.Raise(tx, f, ongoingFor)
			}
		})
	})
}

// cured ends a trouble for a caller whose call has just succeeded. It runs on most reads of a guest, so it must
// be cheap when there is nothing to end.
func (w *Watcher) cured(kind finding.Kind, vmid int, o *observe.Answer) {
	f := w.finding(finding.GuestID(kind, vmid))
	if f == nil && !w.streaks.any(vmid) {
		return
	}
	if caller := callerOf(o); caller != "" {
		w.streaks.end(kind, vmid, caller)
		if f != nil && f.Caller == caller {
			w.clear(f.ID())
		}
	}
}

// over ends troubles for every caller.
func (w *Watcher) over(vmid int, kinds ...finding.Kind) {
	for _, kind := range kinds {
		if w.streaks.any(vmid) {
			w.streaks.end(kind, vmid, "")
		}
		w.clear(finding.GuestID(kind, vmid))
	}
}
