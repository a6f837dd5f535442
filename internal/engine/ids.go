package engine

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

// listAfter is how many picks must turn out to be taken before we fetch the whole list of guests.
const listAfter = 20

// Offer says what an ID was chosen from.
type Offer struct {
	Bounds limits.Span
	// RangeHidden means that the datacenter has a range which no caller has been able to read.
	RangeHidden bool
}

func (c *Call) asker(asked time.Time) ids.Asker {
	return ids.Asker{Caller: c.Caller, Client: c.Client, Conn: c.Conn, Asked: asked}
}

// NextID reserves an ID for the caller, trying one after another until Proxmox confirms that it is free. next is
// Proxmox's own answer to plain nextid, or 0 if that has not been asked.
func (e *Engine) NextID(c *Call, next int) (int, error) {
	search, err := e.newSearch(c, next)
	for err == nil {
		if err = skipGuests(c, &search); err != nil {
			break
		}
		var vmid int
		var exists bool
		asked := search
		if vmid, err = decide(c, c.storeWait(), func(tx *core.Tx) (int, error) { return tx.IDs().Offer(asked) }); err != nil {
			break
		}
		if exists, err = c.Proxmox.Exists(c.Ctx, vmid); err != nil || !exists {
			return vmid, err
		}
		search.Misses = append(search.Misses, vmid)
	}
	return 0, err
}

func (e *Engine) newSearch(c *Call, next int) (s ids.Search, err error) {
	s.Asker, s.Next, s.Random = c.asker(e.Ledger.Now()), next, rand.Int()
	if next == 0 {
		s.Conn = "" // It has no offer to confirm.
		s.Next, err = c.Proxmox.NextID(c.Ctx)
		if err != nil {
			return s, err
		}
	}
	if err := c.ReadDatacenter(); err != nil {
		return s, err
	}
	datacenter, ids := limits.DefaultDatacenter, e.Ledger.Policy().RangeOf(c.Caller)
	if known := Read(c, func(v core.View) *limits.Span { return v.IDs().Datacenter() }); known != nil {
		datacenter = *known
	} else if ids.Span == (limits.Span{}) {
		c.Offer.RangeHidden, _ = e.facts.hidesRange.get("", nil, func() (bool, error) { return skipsFreeIDs(c, s.Next) })
	}
	if c.Offer.RangeHidden {
		datacenter.To = pve.MaxID
	}
	// Proxmox's own answer is always in range, so it corrects what is out of date or was never known.
	datacenter.From = min(datacenter.From, s.Next)
	if s.Next > datacenter.To {
		datacenter = limits.Span{From: s.Next, To: pve.MaxID}
	}
	s.Bounds = ids.Bounds(datacenter)
	c.Offer.Bounds = s.Bounds
	return s, nil
}

// skipsFreeIDs samples the IDs below Proxmox's own answer. One that is free shows that a range is set.
func skipsFreeIDs(c *Call, next int) (bool, error) {
	for _, id := range slices.Compact([]int{pve.FirstID, (pve.FirstID + next) / 2, next - 1}) {
		if id < next && id >= pve.FirstID {
			if exists, err := c.Proxmox.Exists(c.Ctx, id); !exists {
				return err == nil, err
			}
		}
	}
	return false, nil
}

// skipGuests skips picks that Proxmox shows to be taken, so that no commit is spent on reserving them.
func skipGuests(c *Call, s *ids.Search) error {
	for {
		vmid := Read(c, func(v core.View) int {
			if id := v.IDs().Pick(*s); len(s.Misses) >= listAfter || (v.IDs().Occupied(id) && id != s.Next) {
				return id
			}
			return 0
		})
		if vmid == 0 {
			return nil
		}
		if s.Guests == nil {
			ids, err := c.Proxmox.VisibleIDs(c.Ctx)
			if err != nil {
				return err
			}
			s.Guests = make(map[int]bool, len(ids))
			for _, id := range ids {
				s.Guests[id] = true
			}
		} else if exists, err := c.Proxmox.Exists(c.Ctx, vmid); !exists {
			return err
		} else {
			s.Misses = append(s.Misses, vmid)
		}
	}
}

// CheckID decides what to answer about an ID that Proxmox called free at the time asked. It never returns AwaitRival.
func (e *Engine) CheckID(c *Call, vmid int, asked time.Time) (ids.Verdict, error) {
	for waited := false; ; waited = true {
		verdict, err := decide(c, c.storeWait(), func(tx *core.Tx) (ids.Verdict, error) { return tx.IDs().Check(vmid, c.asker(asked), waited), nil })
		if verdict != ids.AwaitRival {
			return verdict, err
		}
		ctx, cancel := context.WithTimeout(c.Ctx, e.Ledger.Policy().RivalWait)
		_ = e.Ledger.Await(ctx, store.AnyKey, func(v core.View) bool { // After a timeout the next check decides.
			return v.Locks().Claim(vmid) != nil || v.IDs().OnID(vmid, ids.Reserved) == nil
		})
		cancel()
	}
}

// SawGuest notes a check of an ID that Proxmox has called taken. It waits, so that the
// replica which gets the caller's next call knows of it.
func (e *Engine) SawGuest(c *Call, vmid int) {
	_, _ = decide(c, c.storeWait(), func(tx *core.Tx) (bool, error) { tx.IDs().SawGuest(vmid, c.asker(tx.Now)); return true, nil })
}

// LetGo frees a withheld ID whose owner has seen that its guest is gone.
func (e *Engine) LetGo(c *Call, vmid int) {
	e.Ledger.Later(func(tx *core.Tx) { tx.IDs().LetGo(vmid, c.Caller) })
	_ = e.Ledger.Fresh(c.Ctx) // The caller's next check may go to another replica.
}

// SawGone notes that a caller is being told that a withheld ID of its own has no guest.
func (e *Engine) SawGone(c *Call, vmid int) {
	e.Ledger.Later(func(tx *core.Tx) { tx.IDs().SawGone(vmid, c.Caller) })
}
