package proxy

import (
	"fmt"
	"net/http"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

// readGuest passes a read through, but never tells an owner that a guest which
// is still to come does not exist: a deleting capmox would walk away from it.
func (x *exchange) readGuest() (*pve.Reply, error) {
	making := store.Read(x.Ledger, func(v core.View) *core.Job { return v.Claim(x.at.VMID) })
	if making != nil && making.State == core.Queued && making.Caller == x.caller && !making.Overwrites {
		return x.queued(), x.verify()
	}
	// Shown the ID's next owner, a deleting capmox would keep trying to destroy it.
	if x.client.Name == core.GoProxmox && store.Read(x.Ledger, func(v core.View) bool { return v.Replaced(x.at.VMID, x.caller, x.client.Name) }) {
		return x.at.Missing(), x.verify()
	}
	asked := x.Ledger.Now()
	x.review = func(status int, reason string) *pve.Reply {
		// A token limited to a pool gets 403 for a guest that is not there.
		if status == http.StatusForbidden || (status == http.StatusInternalServerError && pve.SaysMissing(reason)) {
			return x.guestNotFound(asked)
		}
		return nil
	}
	return nil, errPass
}

func (x *exchange) queued() *pve.Reply { return ownError(fmt.Sprintf("VM %d is queued", x.at.VMID)) }

// guestNotFound returns a truer answer than Proxmox's, if there is one.
func (x *exchange) guestNotFound(asked time.Time) *pve.Reply {
	vmid := x.at.VMID
	pending := recall(x, func(v core.View) bool { return v.Pending(vmid, x.caller, asked) })
	leaving := store.Read(x.Ledger, func(v core.View) bool { return v.LettingGo(vmid, x.caller) })
	if (!pending && !leaving) || x.verify() != nil {
		return nil
	}
	if pending {
		return x.queued()
	}
	if exists, err := x.proxmox.Exists(x.ctx(), vmid); err != nil || exists {
		return nil
	}
	x.Ledger.Later(func(tx *core.Tx) { tx.LetGo(vmid, x.caller) })
	_ = x.Ledger.Fresh(x.ctx()) // The caller's next check may go to another replica.
	// Left with a 403, capmox would try again later, and find the ID's next owner.
	return x.at.Missing()
}

// stopGuest passes a stop through unless the guest is not the caller's to stop.
func (x *exchange) stopGuest() (*pve.Reply, error) {
	if err := x.checkGuard(); err != nil {
		return nil, err
	}
	return nil, errPass
}

func (x *exchange) checkGuard() error {
	refusal := recall(x, func(v core.View) error { return v.CheckGuard(x.at.VMID, x.caller, x.origin()) })
	if refusal == nil {
		return nil
	}
	if err := x.verify(); err != nil {
		return err
	}
	return refusal
}
