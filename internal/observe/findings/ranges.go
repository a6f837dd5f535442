package findings

import (
	"cmp"
	"context"
	"fmt"
	"maps"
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
	// rangeTrueFor ends a finding that no replica is keeping up to date any more.
	rangeTrueFor = time.Minute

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

// drawing is a call of nextid that drew from a range. It is kept while that range runs low, so
// that the range is counted again and again, and its finding ends as soon as it is no longer true.
type drawing struct {
	proxmox pve.Client
	at      time.Time
	// rules are the digests of the settings, which decide whose range it is.
	rules map[string]string
	// refused means that nextid found no ID. The count may still show some free, if the caller cannot see
	// their guests. So the refusal stands until more are free than freeAtRefusal, which is the first count.
	refused       bool
	freeAtRefusal *int
	renewed       time.Time
}

// observeOffer hears of nextid's answer, which Proxmox has checked the caller for.
func (w *Watcher) observeOffer(o *observe.Answer) {
	if o.Offer.RangeHidden {
		w.raise(unknownRange(o.Caller), ongoingFor)
	}
	refused := strings.HasPrefix(o.Reason, "unable to get any free VMID")
	switch bounds := o.Offer.Bounds; {
	case bounds.Countable():
		w.drawn.Store(bounds, &drawing{proxmox: o.Proxmox, at: time.Now(), rules: w.Ledger.Policy().Digests, refused: refused})
	case refused:
		w.raise(noneLeft(bounds, o.Caller), rangeTrueFor)
	default:
		w.clear(finding.ID(finding.RangeLow, bounds.String()))
	}
}

func noneLeft(bounds limits.Span, caller string) finding.Finding {
	f := aboutRange(bounds, caller)
	f.Title = "No VMID is left for " + caller
	f.Cause = "Every ID that it may have in " + f.Subject + " has a guest, or is reserved or withheld, so nextid fails."
	return f
}

// countRanges counts the free IDs of each range that nextid has drawn from. A burst of calls thus causes one count.
func (w *Watcher) countRanges() {
	if store.Read(w.Ledger, func(v core.View) *limits.Span { return v.IDs().Datacenter() }) != nil {
		w.clear(finding.ID(finding.RangeUnknown, "datacenter"))
	}
	for bounds, last := range w.drawn.Range {
		w.examine(func(ctx context.Context) {
			if current, _ := w.drawn.Load(bounds); current == last && !w.countRange(ctx, bounds.(limits.Span), last.(*drawing)) {
				w.drawn.CompareAndDelete(bounds, last)
			}
		})
	}
}

// countRange brings a range's finding up to date, and reports whether there is one.
func (w *Watcher) countRange(ctx context.Context, bounds limits.Span, d *drawing) bool {
	caller := d.proxmox.Credential.Name()
	f := aboutRange(bounds, caller)
	if time.Since(d.at) > ongoingFor || !maps.Equal(d.rules, w.Ledger.Policy().Digests) {
		w.clear(f.ID())
		return false
	}
	guests, err := w.guestsFor(ctx, bounds, d.proxmox)
	if err != nil {
		return false
	}
	var all int
	free := store.Read(w.Ledger, func(v core.View) (free int) {
		all, free = v.IDs().Offerable(v.Policy.RangeOf(caller), bounds, guests)
		return free
	})
	d.freeAtRefusal = cmp.Or(d.freeAtRefusal, &free)
	shown := w.finding(f.ID())
	switch {
	case all == 0 && !d.refused: // The caller was given an ID from a range that is no longer its own.
		return false
	case free == 0, d.refused && free <= *d.freeAtRefusal:
		f = noneLeft(bounds, caller)
	case ids.NearlyUsedUp(all, free), shown != nil && 100*free <= wellAbove*all:
		f.Title = "The ID range " + f.Subject + " is nearly used up"
		f.Cause = fmt.Sprintf("At most %d of its %d IDs are free; the others have a guest, or are reserved or withheld. "+
			"With none left, nextid fails for %s.", free, all, caller)
	default:
		w.clear(f.ID())
		return false
	}
	if shown == nil || shown.Cause != f.Cause && shown.Caller == caller || time.Since(d.renewed) > rangeTrueFor/3 {
		d.renewed = time.Now()
		w.raise(f, rangeTrueFor)
	}
	return true
}

// guestsFor returns the IDs of the guests that a caller can see. The list is kept for a while. A guest
// that is made meanwhile is missing from it, but its hold keeps its ID from counting as free.
func (w *Watcher) guestsFor(ctx context.Context, bounds limits.Span, proxmox pve.Client) (map[int]bool, error) {
	if guests, known := w.guests.Get(bounds); known {
		return guests, nil
	}
	ids, err := proxmox.VisibleIDs(ctx)
	if err != nil {
		return nil, err
	}
	guests := map[int]bool{}
	for _, id := range ids {
		guests[id] = true
	}
	w.guests.Put(bounds, guests, time.Now().Add(w.After/3))
	return guests, nil
}
