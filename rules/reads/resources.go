package reads

import (
	"context"
	"fmt"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/upstream"
)

const (
	// nameLag outlasts one round of pvestatd, from which /cluster/resources has its names every 10 s.
	nameLag = 12 * time.Second
	// namesWithin bounds the time that one list spends on reading configs.
	namesWithin = time.Second
)

// Resources names the guests that were made a moment ago, so that a client which looks
// for its guest by name finds it, and no earlier one. It adds no guest: Ansible would take
// one that is listed for made, though its clone may yet fail. core/rerun.go keeps it from making a second.
// Whoever is listed a guest may also read its name.
func Resources(c *engine.Call) engine.Result {
	if c.Params.Has("type") && c.Params["type"] != "vm" {
		return engine.Pass
	}
	c.Engine.ListedGuests(c)
	if engine.ReadFresh(c, func(v core.View) bool { return len(justMade(v)) == 0 && len(onTheirWay(v, c.Caller)) == 0 }) {
		return engine.Pass
	}
	return editForAll(c, func(in *pve.ListReader, out *pve.ListWriter) error {
		made := engine.Read(c, justMade)
		travelling := engine.Read(c, func(v core.View) map[int]string { return onTheirWay(v, c.Caller) })
		names := &namer{call: c, timeLeft: namesWithin}
		for entry := range in.Entries() {
			vmid := entry.Int("vmid")
			if job := made[vmid]; job != nil && entry.Text("type") == job.Asked.GuestType {
				entry = names.named(entry, job)
			}
			if node := travelling[vmid]; node != "" {
				entry = entry.With("node", node).With("lock", "clone")
			}
			out.Put(entry)
		}
		return nil
	})
}

// onTheirWay returns, by VMID, the nodes that a caller's guests are being cloned to in several steps.
// The caller is shown them there, since it would remember a node that they only pass through.
func onTheirWay(v core.View, caller string) map[int]string {
	nodes := map[int]string{}
	if v.UnfinishedOf(pve.UserOf(caller)) == 0 {
		return nodes
	}
	for j := range v.Jobs() {
		if len(j.Steps) > 1 && j.Asked.Caller == caller && !j.Finished() && !j.Unstarted() && !j.Control.Parked {
			nodes[j.Asked.VMID] = j.EndsOn()
		}
	}
	return nodes
}

// justMade returns the jobs whose guests may still be misnamed, by VMID.
func justMade(v core.View) map[int]*job.Job {
	made := map[int]*job.Job{}
	for j := range v.Jobs() {
		if j.State != job.Done || !j.Claims() || v.Now.Sub(j.End.At) > nameLag {
			continue
		}
		if h := v.IDs().OnID(j.Asked.VMID, ids.Created); h != nil && h.Job == j.ID { // Or the ID has since moved on.
			made[j.Asked.VMID] = j
		}
	}
	return made
}

// namer corrects the names in one list.
type namer struct {
	call *engine.Call
	// timeLeft counts only the reading of configs, as the rest of a list goes at its client's pace.
	timeLeft time.Duration
}

// named leaves the entry as it is if the name cannot be learnt.
func (n *namer) named(entry pve.Entry, j *job.Job) pve.Entry {
	listed := entry.Text("name")
	unnamed := listed == "" || listed == fmt.Sprint("VM ", j.Asked.VMID) || listed == fmt.Sprint("CT", j.Asked.VMID)
	name := j.Asked.Name
	if name == "" || (!unnamed && listed != name) {
		// Only the config tells an earlier guest's name from a newer one, or has the name that Proxmox chose.
		name = n.nameInConfig(pve.Guest{Node: entry.Text("node"), Type: j.Asked.GuestType, VMID: j.Asked.VMID})
	}
	if name == "" || name == listed {
		return entry
	}
	return entry.With("name", name)
}

func (n *namer) nameInConfig(g pve.Guest) string {
	if n.timeLeft <= 0 {
		return ""
	}
	began := time.Now()
	// Other clients may be waiting for this list, so the read goes on if this one hangs up.
	ctx, cancel := context.WithTimeout(upstream.Share(context.WithoutCancel(n.call.Ctx)), n.timeLeft)
	defer cancel()
	config, _ := n.call.Proxmox.Config(ctx, g, "")
	n.timeLeft -= time.Since(began)
	return config.GuestName()
}
