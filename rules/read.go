package rules

import (
	"fmt"
	"net/http"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// readGuest passes a read through, but never tells an owner that a guest which
// is still to come does not exist: a deleting client would walk away from it.
func readGuest(c *engine.Call) engine.Result {
	reply := engine.Read(c, func(v core.View) *pve.Reply {
		if making := v.Claim(c.Guest.VMID); making != nil && making.State == core.Queued && making.Caller == c.Caller && making.Effect == core.Makes {
			return unmade(c)
		}
		// Shown the ID's next owner, a client that deletes late would keep trying to destroy it.
		if c.Client.DeletesLate && v.Misremembers(c.Guest.VMID, c.Caller, c.Client.Name) {
			return c.Guest.Missing()
		}
		return nil
	})
	if reply == nil {
		return engine.Pass
	}
	return engine.Answer(reply, c.Verify())
}

func unmade(c *engine.Call) *pve.Reply {
	return pve.Failure(http.StatusInternalServerError, fmt.Sprintf("pvegate: VM %d is queued", c.Guest.VMID))
}

// guestNotFound returns a truer answer than Proxmox's, if there is one.
func guestNotFound(c *engine.Call, status int, reason string) *pve.Reply {
	// A token limited to a pool gets 403 for a guest that is not there.
	if status != http.StatusForbidden && !pve.SaysMissing(reason) {
		return nil
	}
	vmid := c.Guest.VMID
	pending := engine.ReadFresh(c, func(v core.View) bool { return v.Pending(vmid, c.Caller, c.Asked()) })
	leaving := engine.Read(c, func(v core.View) bool { return v.LettingGo(vmid, c.Caller) })
	if (!pending && !leaving) || c.Verify() != nil {
		return nil
	}
	if pending {
		return unmade(c)
	}
	if exists, err := c.Proxmox.Exists(c.Ctx, vmid); err != nil || exists {
		return nil
	}
	c.Engine.LetGo(c, vmid)
	// Left with a 403, it would try again later, and find the ID's next owner.
	return c.Guest.Missing()
}
