// Package reads has the calls that pvegate answers or improves, and that never become a job: reads, and the stop of a task.
package reads

import (
	"cmp"
	"crypto/sha1"
	"fmt"
	"net/http"
	"strconv"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// Guest passes a read through, but does not say that a guest which is still to come does not exist.
// Without pvegate it would, and an owner that is deleting it would walk away.
func Guest(c *engine.Call) engine.Result {
	vmid := c.Guest.VMID
	// Shown the ID's next owner, a client that deletes late would keep trying to destroy it.
	if c.Client.DeletesLate && engine.Read(c, func(v core.View) bool { return v.IDs().Misremembers(vmid, c.Caller, c.Client.Name, c.Origin()) }) {
		return engine.Answer(c.Guest.Missing(), c.Verify())
	}
	making := engine.Read(c, func(v core.View) *job.Job { return v.Locks().Claim(vmid) })
	// Once its first step has begun, Proxmox shows the guest as locked. Between and during later steps it does not.
	if making == nil || (making.State != job.Queued && making.At == 0) || making.Control.Parked || making.Asked.Effect != job.Makes || !makesThisGuest(c, making) {
		return engine.Pass
	}
	if making.Asked.Caller == c.Caller {
		return answerUnmade(c, making, c.Verify())
	}
	if c.Client.DeletesLate {
		return engine.Pass
	}
	if auditor, err := c.Allowed("/vms/"+strconv.Itoa(vmid), "VM.Audit"); auditor || err != nil {
		return answerUnmade(c, making, err)
	}
	return engine.Pass
}

// answerUnmade first lets Proxmox refuse the read's parameters, which it checks before it looks for the guest.
func answerUnmade(c *engine.Call, making *job.Job, err error) engine.Result {
	reply := unmade(c, making)
	if err == nil && reply.OK() && len(c.Params) > 0 {
		if own, _ := c.Proxmox.Do(c.Ctx, c.Request()); own != nil && own.Status == http.StatusBadRequest {
			reply = own
		}
	}
	return engine.Answer(reply, err)
}

// makesThisGuest reports whether a job's guest will be of the type, and on the node, that a call names.
func makesThisGuest(c *engine.Call, making *job.Job) bool {
	return making.Asked.GuestType == c.Guest.Type && making.EndsOn() == c.Guest.Node
}

// unmade answers for a guest that is still to come, as Proxmox does for one that it has just begun to make.
// Any other read would be refused then too, or say nothing.
func unmade(c *engine.Call, making *job.Job) *pve.Reply {
	lock, vmid := cmp.Or(c.Engine.KindOf(making).NewGuestLock[making.Asked.GuestType], "create"), c.Guest.VMID
	switch c.Rest {
	case "config":
		return pve.Success(map[string]string{"lock": lock, "digest": fmt.Sprintf("%x", sha1.Sum([]byte("lock: "+lock+"\n")))})
	case "status/current":
		status := unmadeStatus{VMID: vmid, Name: fmt.Sprint("CT", vmid), Status: "stopped", Lock: lock, CPUs: 1, MaxMem: 512 << 20}
		if c.Guest.Type == pve.QEMU {
			status.Name, status.QMPStatus = fmt.Sprint("VM ", vmid), "stopped"
		}
		return pve.Success(status)
	}
	return pve.Failure(http.StatusInternalServerError, fmt.Sprintf("pvegate: VM %d is queued", vmid))
}

// unmadeStatus is what Proxmox makes of an empty config.
type unmadeStatus struct {
	VMID      int    `json:"vmid"`
	Name      string `json:"name"`
	Status    string `json:"status"`
	QMPStatus string `json:"qmpstatus,omitempty"`
	Lock      string `json:"lock"`
	CPUs      int    `json:"cpus"`
	CPU       int    `json:"cpu"`
	Mem       int    `json:"mem"`
	MaxMem    int    `json:"maxmem"`
	Disk      int    `json:"disk"`
	MaxDisk   int    `json:"maxdisk"`
	NetIn     int    `json:"netin"`
	NetOut    int    `json:"netout"`
	Uptime    int    `json:"uptime"`
	HA        struct {
		Managed int `json:"managed"`
	} `json:"ha"`
}

// GuestNotFound returns a truer answer than Proxmox's, if there is one.
func GuestNotFound(c *engine.Call, status int, reason string) *pve.Reply {
	// A token limited to a pool gets 403 for a guest that is not there.
	if status != http.StatusForbidden && !pve.SaysMissing(reason) {
		return nil
	}
	vmid := c.Guest.VMID
	making := engine.ReadFresh(c, func(v core.View) *job.Job { return v.IDs().Pending(vmid, c.Caller, c.ArrivedAt()) })
	pending := making != nil && makesThisGuest(c, making)
	leaving := engine.Read(c, func(v core.View) bool { return v.IDs().LettingGo(vmid, c.Caller) })
	// Where reuse is forbidden the ID never reads free, so such a client would come back for ever.
	leaving = leaving || (c.Client.DeletesLate && engine.Read(c, func(v core.View) bool { return v.IDs().Retired(vmid) }))
	if status != http.StatusForbidden && engine.Read(c, func(v core.View) *ids.Hold { return v.IDs().Unseen(vmid, c.Caller) }) != nil {
		c.Engine.SawGone(c, vmid)
	}
	if (!pending && !leaving) || c.Verify() != nil {
		return nil
	}
	if pending && making.Finished() {
		if node, _ := c.Proxmox.Locate(c.Ctx, c.Guest); node != "" && node != c.Guest.Node { // It has migrated since.
			return nil
		}
	}
	if pending {
		return unmade(c, making)
	}
	if exists, err := c.Proxmox.Exists(c.Ctx, vmid); err != nil || exists {
		return nil
	}
	c.Engine.LetGo(c, vmid)
	// Left with a 403, it would try again later, and find the ID's next owner.
	return c.Guest.Missing()
}
