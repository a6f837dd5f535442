package rules

import (
	"net/http"
	"strconv"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// kind is a call that can become a job.
type kind struct {
	// plan says which privileges and locks the call needs. Every call gets its guest's lock unasked.
	plan func(*plan)
	// Kind says how its job is run.
	engine.Kind
}

// job makes the route for a kind of call. The name is the one that logs and metrics show.
func job(method, path, name string, k *kind) engine.Route {
	if _, listed := k.Tasks[name]; !listed {
		panic("rules: " + name + " is not among the Tasks of its kind")
	}
	return engine.Route{Method: method, Path: path, Kind: &k.Kind, Handle: func(c *engine.Call) engine.Result {
		if engine.Read(c, core.View.Draining) && guarded(c) == nil && engine.ReadFresh(c, func(v core.View) bool { return v.Drained(c.Guest.VMID) }) {
			return engine.Pass
		}
		p := newPlan(c, name)
		c.Unrecorded = &p.Job
		if k.Tasks[name] == "" {
			p.taskless()
		}
		k.plan(p)
		result := p.submit()
		status := pve.StatusOf(result.Err)
		serverError := result.Err != nil && c.Ctx.Err() == nil && (status == 0 || status >= http.StatusInternalServerError)
		if serverError && p.Job.Claims() && p.Job.VMID != 0 {
			c.Engine.NoteError(c, p.Job.VMID)
		}
		return result
	}}
}

func newPlan(c *engine.Call, name string) *plan {
	p := &plan{Call: c, Plan: engine.Plan{TaskAbout: strconv.Itoa(c.Guest.VMID)}}
	p.Job.Request = core.Request{Kind: name, Caller: c.Caller, Client: c.Client.Name, Origin: c.Origin(), Node: c.Guest.Node, Class: core.Short}
	p.about(c.Guest)
	if c.Params.Bool("skiplock") { // It is meant to ignore whatever has the guest.
		p.passThrough()
	}
	return p
}

// submit turns a finished plan's guest and storages into locks, and hands it to the engine.
func (p *plan) submit() engine.Result {
	if p.decided {
		return p.result
	}
	j := &p.Job
	onlyItsGuest := len(j.Locks) == 0 && len(p.lanes) == 0 && j.Effect == 0
	j.Take(core.NodeLock(j.Node), core.Shared)
	if j.GuestType != "" && j.VMID != 0 {
		j.Take(core.GuestLock(j.VMID), core.Exclusive)
	}
	for _, lane := range p.lanes {
		// A job that cannot be repeated cannot afford to wait at Proxmox's lock behind another.
		alone := !j.Repeatable
		j.Take(core.StorageLock(lane), alone)
		if j.Class != core.Short {
			j.Take(core.CopyLock(lane), core.Shared)
		}
		if j.Claims() && p.Client.FailureIsFinal && lane.Storage != core.AnyStorage {
			j.Take(core.RoomLock(lane), core.Shared)
		}
		if j.Taskless() {
			j.Take(core.WorkerLock(j.Node), core.Shared)
		}
	}
	// A call that is sent at once needs no check of its privileges: Proxmox makes that.
	if onlyItsGuest {
		if result := p.Engine.SendAtOnce(p.Call, &p.Plan); result != nil {
			return *result
		}
	}
	if !p.authorized() {
		return p.result
	}
	return p.Engine.Submit(p.Call, &p.Plan)
}
