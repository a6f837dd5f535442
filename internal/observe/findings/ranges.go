package findings

import (
	"context"
	"fmt"
	"strings"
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
	if counted {
		w.drawn.Store(o.Offer.Bounds, o.Proxmox)
	} else {
		w.drawn.Delete(o.Offer.Bounds)
	}
	f := aboutRange(o.Offer.Bounds, o.Caller)
	if exhausted {
		f.Title = "No VMID is left for " + f.Caller
		f.Cause = "Every ID in its range has a guest, or is reserved or withheld, so nextid answers " + finding.Quoted(o.Reason) + "."
		w.raise(f, ongoingFor)
	} else if !counted {
		w.clear(f.ID())
	}
}

// countRanges counts the free IDs of each range that nextid has drawn from. A burst of calls thus causes one count.
func (w *Watcher) countRanges() {
	if store.Read(w.Ledger, func(v core.View) *limits.Span { return v.IDs().Datacenter() }) != nil {
		w.clear(finding.ID(finding.RangeUnknown, "datacenter"))
	}
	for bounds, proxmox := range w.drawn.Range {
		w.drawn.Delete(bounds)
		w.examine(func(ctx context.Context) { w.countRange(ctx, bounds.(limits.Span), proxmox.(pve.Client)) })
	}
}

func (w *Watcher) countRange(ctx context.Context, bounds limits.Span, proxmox pve.Client) {
	guests, known := w.guests.Get(bounds)
	if !known {
		ids, err := proxmox.VisibleIDs(ctx)
		if err != nil {
			return
		}
		guests = map[int]bool{}
		for _, id := range ids {
			guests[id] = true
		}
		// A guest that is made meanwhile is missing from the list, but its hold keeps its ID from counting as free.
		w.guests.Put(bounds, guests, time.Now().Add(w.After/3))
	}
	var all int
	free := store.Read(w.Ledger, func(v core.View) (free int) {
		all, free = v.IDs().Offerable(v.Policy.RangeOf(proxmox.Credential.Name()), bounds, guests)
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
