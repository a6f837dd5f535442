package proxy

import (
	"context"
	"encoding/json"
	"strconv"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

// listAfter is the number of misses after which the list of guests is worth its size.
const listAfter = 20

// nextID puts the call to Proxmox first, which checks the credential and the
// parameters, and then improves on the answer.
func (x *exchange) nextID() (*pve.Reply, error) {
	if x.draining() {
		return nil, errPass
	}
	if err := x.readParams(); err != nil {
		return nil, err
	}
	if err := x.awaitStore(); err != nil {
		return nil, err
	}
	asker := x.asker()
	reply, err := x.proxmox.Do(x.ctx(), x.request())
	if err != nil {
		return nil, err
	}
	vmid, checking := pve.ParseVMID(x.params["vmid"])
	switch {
	case checking && reply.SaysTaken():
		// Waiting makes the note visible to the replica that gets the caller's next call.
		_, _ = decide(x, func(tx *core.Tx) (bool, error) { tx.SawGuest(vmid, asker); return true, nil })
		return reply, nil
	case !reply.OK():
		return reply, nil
	case checking:
		return x.checkID(vmid, asker, reply)
	}
	next, err := pve.Decode[json.Number](reply)
	if err != nil {
		return nil, err
	}
	own, err := strconv.Atoi(next.Data.String())
	if err != nil {
		return nil, err
	}
	return idReply(x.reserveID(asker, own))
}

func idReply(vmid int, err error) (*pve.Reply, error) { return pve.Success(strconv.Itoa(vmid)), err }

func (x *exchange) asker() core.Asker {
	return core.Asker{Caller: x.caller, Client: x.client, Conn: x.conn(), IDs: x.override().IDs.Within(x.IDs), Asked: x.Ledger.Now()}
}

// checkID answers ?vmid=N for an ID that Proxmox has called free.
func (x *exchange) checkID(vmid int, asker core.Asker, free *pve.Reply) (*pve.Reply, error) {
	for waited := false; ; waited = true {
		verdict, err := decide(x, func(tx *core.Tx) (core.Verdict, error) { return tx.Check(vmid, asker, waited), nil })
		switch {
		case err != nil:
			return nil, err
		case verdict == core.Free:
			return free, nil
		case verdict == core.Taken:
			return pve.IDTaken(vmid), nil
		case verdict == core.Substitute:
			return idReply(x.freshID())
		case verdict == core.OverLimit:
			return nil, core.ErrReservations
		}
		ctx, cancel := context.WithTimeout(x.ctx(), x.Ledger.Policy().RivalWait)
		_ = x.Ledger.Await(ctx, store.AnyKey, func(v core.View) bool { // Running out of time is an answer too.
			return v.Claim(vmid) != nil || !v.Hold(vmid).Reserved()
		})
		cancel()
	}
}

// freshID reserves an ID for a caller that did not ask plain nextid.
func (x *exchange) freshID() (int, error) {
	asker := x.asker()
	asker.Conn = ""
	next, err := x.proxmox.NextID(x.ctx())
	if err != nil {
		return 0, err
	}
	return x.reserveID(asker, next)
}

// reserveID takes offers from the rules until Proxmox confirms that one is free.
func (x *exchange) reserveID(asker core.Asker, next int) (int, error) {
	bounds, err := x.datacenterRange()
	if err != nil {
		return 0, err
	}
	search := core.Search{Asker: asker, Bounds: asker.IDs.Bounds(bounds), Next: next}
	for {
		asked := search
		vmid, err := decide(x, func(tx *core.Tx) (int, error) { return tx.Offer(asked) })
		if err != nil {
			return 0, err
		}
		if exists, err := x.proxmox.Exists(x.ctx(), vmid); err != nil || !exists {
			return vmid, err
		}
		if search.Misses = append(search.Misses, vmid); len(search.Misses) == listAfter {
			ids, err := x.proxmox.VisibleIDs(x.ctx())
			if err != nil {
				return 0, err
			}
			search.Guests = make(map[int]bool, len(ids))
			for _, id := range ids {
				search.Guests[id] = true
			}
		}
	}
}
