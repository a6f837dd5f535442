package findings

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/observe"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

const (
	// wellAbove is the percentage of free IDs that clears the finding.
	wellAbove = 15

	widen = "Widen the range (`--id-range`, the caller's own, or the datacenter's next-id), destroy guests that are not needed, " +
		"or free the reserved and withheld IDs that no client still takes for its own: `pvegate release --range %s --dry-run` lists them."
)

// ranges remembers which ranges have been drawn from since they were last counted.
type ranges struct {
	mu    sync.Mutex
	drawn map[limits.Span]pve.Client
	// guests is used by the watcher's goroutine alone.
	guests map[limits.Span]guestList
}

type guestList struct {
	ids  map[int]bool
	read time.Time
}

func aboutRange(bounds limits.Span, caller string) finding.Finding {
	return finding.Finding{Kind: finding.RangeLow, Subject: bounds.String(), Caller: caller, Cure: fmt.Sprintf(widen, bounds)}
}

func unknownRange(caller string) finding.Finding {
	return finding.Finding{
		Kind: finding.RangeUnknown, Subject: "datacenter", Caller: caller, Title: "pvegate may offer IDs above the datacenter's range",
		Cause: "The datacenter's next-id range is set, but reading it takes Sys.Audit on /, which " + caller + " lacks. So its upper end is not known.",
		Cure:  "Set the same range with `--id-range`, or ask for /cluster/nextid through pvegate once as a user who has that privilege.",
	}
}

// observeOffer hears of nextid's answer, which Proxmox has checked the caller for.
func (w *Watcher) observeOffer(o *observe.Answer) {
	if o.Offer.RangeHidden {
		w.raise(unknownRange(o.Caller), ongoingFor)
	}
	exhausted := strings.HasPrefix(o.Reason, "unable to get any free VMID")
	counted := !exhausted && o.Offer.Bounds.Countable()
	w.ranges.mu.Lock()
	delete(w.ranges.drawn, o.Offer.Bounds)
	if counted {
		if w.ranges.drawn == nil {
			w.ranges.drawn = map[limits.Span]pve.Client{}
		}
		w.ranges.drawn[o.Offer.Bounds] = o.Proxmox
	}
	w.ranges.mu.Unlock()

	f := aboutRange(o.Offer.Bounds, o.Caller)
	if exhausted {
		f.Title = "No VMID is left for " + f.Caller
		f.Cause = "Every ID in its range has a guest, or is reserved or withheld, so nextid answers " + finding.Quoted(o.Reason) + "."
		w.raise(f, ongoingFor)
	} else if !counted {
		w.clear(f.ID())
	}
}

// countRanges counts once for a whole burst of calls.
func (w *Watcher) countRanges() {
	if store.Read(w.Ledger, func(v core.View) *limits.Span { return v.IDs().Datacenter() }) != nil {
		w.clear(finding.ID(finding.RangeUnknown, "datacenter"))
	}
	w.ranges.mu.Lock()
	drawn := w.ranges.drawn
	w.ranges.drawn = nil
	w.ranges.mu.Unlock()
	for bounds, list := range w.ranges.guests {
		if time.Since(list.read) > w.After/3 { // Until then, a new guest still has its hold.
			delete(w.ranges.guests, bounds)
		}
	}
	for bounds, d := range drawn {
		w.examine(func(ctx context.Context) { w.countRange(ctx, bounds, d) })
	}
}

func (w *Watcher) countRange(ctx context.Context, bounds limits.Span, proxmox pve.Client) {
	list, known := w.ranges.guests[bounds]
	if !known {
		ids, err := proxmox.VisibleIDs(ctx)
		if err != nil {
			return
		}
		list = guestList{map[int]bool{}, time.Now()}
		for _, id := range ids {
			list.ids[id] = true
		}
		if w.ranges.guests == nil {
			w.ranges.guests = map[limits.Span]guestList{}
		}
		w.ranges.guests[bounds] = list
	}
	var all int
	free := store.Read(w.Ledger, func(v core.View) (free int) {
		all, free = v.IDs().Offerable(v.Policy.RangeOf(proxmox.Credential.Name()), bounds, list.ids)
		return free
	})
	switch f := aboutRange(bounds, proxmox.Credential.Name()); {
	case ids.NearlyUsedUp(all, free):
		f.Title = "The ID range " + f.Subject + " is nearly used up"
		f.Cause = fmt.Sprintf("At most %d of its %d IDs are free; the others have a guest, or are reserved or withheld. "+
			"With none left, nextid fails for %s.", free, all, f.Caller)
		w.raise(f, ongoingFor)
	case 100*free > wellAbove*all:
		w.clear(f.ID())
	}
}
