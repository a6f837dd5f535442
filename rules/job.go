package rules

import (
	"errors"
	"net/http"
	"slices"
	"strconv"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// kind is a call that can become a job.
type kind struct {
	// plan says which privileges and locks the call needs. Every call gets its guest's lock unasked.
	plan func(*plan)
	// forms may be left out.
	forms forms
	// newID names the parameter with the ID of the guest that the call makes, if it makes one.
	newID string
	// Kind says how its job is run.
	engine.Kind
}

// write makes the route for a kind of call. The name is the one that logs and metrics show.
func write(method, path, name string, k *kind) engine.Route {
	if _, listed := k.Tasks[name]; !listed {
		panic("rules: " + name + " is not among the Tasks of its kind")
	}
	describe := func(c *engine.Call) job.Request { return k.describe(c, name) }
	return engine.Route{Method: method, Path: path, Kind: &k.Kind, Describe: describe, Handle: func(c *engine.Call) engine.Result {
		p := newPlan(c, name)
		c.Described = &p.Asked
		if c.Client.Adopts { // It would not only stop or destroy another's guest, but resize and start it first.
			p.fail(guarded(c))
		}
		if k.Tasks[name] == "" {
			p.taskless()
		}
		if c.Params.Bool("skiplock") && k != stop { // It is meant to ignore whatever has the guest.
			p.passThrough()
		}
		k.plan(p)
		if p.Asked.Effect.Claims() && !p.decided {
			c.Engine.Picked(c, p.Asked.VMID)
		}
		result := p.submit(k)
		if result.Err != nil && p.Asked.Effect == job.Makes && p.Asked.VMID != 0 {
			c.Engine.TurnedAway(c, *p.Draft())
		}
		status := pve.StatusOf(result.Err)
		serverError := result.Err != nil && c.Ctx.Err() == nil && (status == 0 || status >= http.StatusInternalServerError)
		if serverError && p.Asked.Effect.Claims() && p.Asked.VMID != 0 {
			c.Engine.NoteError(c, p.Asked.VMID)
		}
		return result
	}}
}

// describe says what a call asks for, with no plan and so no question to Proxmox.
func (k *kind) describe(c *engine.Call, name string) job.Request {
	asked := c.AskedFor(name)
	switch {
	case k.newID != "":
		asked.Effect, asked.Source, asked.Name = job.Makes, c.Guest.VMID, c.Params.GuestName()
		asked.VMID, _ = pve.ParseVMID(c.Params[k.newID])
		asked.Home = cloneTarget(c.Params)
	case k == destroy:
		asked.Effect = job.Removes
	case k == config:
		asked.Name, asked.Settings = c.Params.GuestName(), settingNames(c.Params)
	}
	return asked
}

// A job.Touch decides who may pass whom. It lists the parts of its guest that a call Changes, those whose change by another
// caller must wait for it (Minds), and those whose change would make it fail (Needs).
// usualTouch is safe for any call: it passes no other caller's job, and few calls pass it. A kind's plan may narrow it
// with plan.changes, and with plan.requires if Proxmox takes the call only from a guest that runs, or does not.
var usualTouch = job.Touch{
	Changes: job.Everything,
	Minds:   job.Whole | job.Started | job.Paused | job.Options | job.Disks | job.Snapshots,
	Needs:   job.Whole,
}

// streamed marks a route whose body is too large to be read.
func streamed(route engine.Route) engine.Route {
	route.Streams = true
	return route
}

func newPlan(c *engine.Call, name string) *plan {
	p := &plan{Call: c, Plan: engine.Plan{TaskAbout: strconv.Itoa(c.Guest.VMID)}}
	p.Asked = c.AskedFor(name)
	p.Asked.Touch = usualTouch
	p.Step.Class = job.Short
	p.about(c.Guest)
	return p
}

// submit turns a finished plan's guest and storages into locks, and hands it to the engine.
func (p *plan) submit(k *kind) engine.Result {
	if p.decided {
		return p.result
	}
	readsFile := func(n job.Need) bool { return n.File != "" && !n.Alone }
	onlyItsGuest := !slices.ContainsFunc(p.Step.Locks, func(n job.Need) bool { return !readsFile(n) }) && len(p.lanes) == 0 && p.Asked.Effect == ""
	p.Step.Take(job.NodeLock(p.Asked.Node), job.Shared)
	if p.Asked.GuestType != "" && p.Asked.VMID != 0 {
		p.Step.Take(job.GuestLock(p.Asked.VMID), job.Exclusive)
	}
	takeTurns(&p.Step, p.lanes)
	for _, lane := range p.lanes {
		if p.Asked.Effect.Claims() && p.Client.FailureIsFinal && lane.Storage != job.AnyStorage {
			p.Step.Take(job.RoomLock(lane), job.Shared) // It waits for room if the storage is full.
		}
		if p.Asked.Synchronous {
			p.Step.Take(job.WorkerLock(p.Asked.Node), job.Shared) // It keeps one of the node's few API workers busy.
		}
	}
	if onlyItsGuest { // If it can be sent at once, Proxmox checks its privileges and parameters. Only a call that must wait is checked here.
		p.Asked.Immediate = true
		if result := p.Engine.Submit(p.Call, &p.Plan); !errors.Is(result.Err, core.ErrWouldWait) {
			return result
		}
		p.Asked.Immediate = false
		p.about(p.Guest)
	}
	p.checkOnArrival(k.forms)
	if !p.authorized() {
		return p.result
	}
	return p.Engine.Submit(p.Call, &p.Plan)
}

// takeTurns gives a step the locks of some storages.
func takeTurns(step *job.Step, lanes []job.Lane) {
	for _, lane := range lanes {
		exclusive := !step.Repeatable // Such a step cannot afford to wait at Proxmox's lock behind another.
		step.Take(job.StorageLock(lane), exclusive)
		if step.Class != job.Short {
			step.Take(job.CopyLock(lane), job.Shared)
		}
	}
}

// freeAtTheEnd gives a step the locks of the storages that it copies from, and then frees disks on.
func freeAtTheEnd(step *job.Step, lanes []job.Lane) {
	for _, lane := range lanes {
		step.Take(job.FreeLock(lane), job.Shared)
		step.Take(job.CopyLock(lane), job.Shared)
	}
}
