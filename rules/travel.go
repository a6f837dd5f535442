package rules

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/journey"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pve"
)

// Proxmox clones to another node only from shared storage to shared storage, and only when asked on the source's
// node. This file gets a clone to its node in the other cases. Package journey chooses the way, and here that becomes steps.

// followSource sends a clone that names a node without its source to the node that has it. The new guest is
// still to end on the node that the client named. It reports whether the source was found.
func (p *plan) followSource() bool {
	if p.Asked.Source == 0 || p.Instead != nil {
		return false
	}
	node, _ := p.Proxmox.Locate(p.Ctx, p.Guest) // If it cannot be found, Proxmox refuses the call.
	if node == "" || node == p.Guest.Node || !p.wellFormed("target") {
		return false
	}
	p.Asked.Home = p.Asked.EndsOn()
	p.Guest.Node, p.Asked.Node = node, node
	p.sendInstead(map[string]string{"target": p.Asked.Home})
	return true
}

// sendInstead changes some parameters of the call. An empty value removes one.
func (p *plan) sendInstead(changes map[string]string) {
	if p.Instead == nil {
		p.Instead = url.Values{}
		for name, value := range p.Params {
			p.Instead.Set(name, value)
		}
		p.Instead.Del("node") // Some clients repeat the path's.
	}
	for name, value := range changes {
		p.Instead.Set(name, value)
		if value == "" {
			p.Instead.Del(name)
		}
	}
}

// wellFormed reports whether some of a clone's parameters are absent or valid, so that replacing them hides no error.
func (p *plan) wellFormed(names ...string) bool {
	given := pve.Params{}
	for _, name := range names {
		if p.Params.Has(name) {
			given[name] = p.Params[name]
		}
	}
	sure, _ := cloneForms.check(p.Guest.Type, given)
	return sure
}

// travel adds the steps that take a clone to another node, if it needs any. It returns the storage that the first
// step then writes to, or "" for those of the source. It reports false if Proxmox is sure to refuse the call.
func (p *plan) travel(config pve.Params) (storage string, possible bool) {
	storage = p.Params["storage"]
	if p.Asked.EndsOn() == p.Guest.Node || !p.wellFormed("target", "storage", "format", "full") {
		return storage, true
	}
	if config == nil {
		p.advise(&journey.Obstacle{
			Cause: "The caller cannot read the source's settings, so pvegate cannot tell which way the clone could take.",
			Cure:  fmt.Sprintf("Give the caller VM.Audit on /vms/%d.", p.Guest.VMID),
		})
		return storage, true
	}
	c := journey.Clone{Source: p.Guest, Config: config, To: p.Asked.Home, Params: p.Params, Allowed: p.allowedOnNewGuest}
	if destinations := c.Destinations(); len(destinations) > 0 {
		p.storage(destinations[0])
	}
	c.Storages = p.storages
	route, obstacle := journey.Find(c)
	if route != nil {
		obstacle = p.roomFor(c)
	}
	if obstacle != nil {
		p.advise(obstacle)
		return storage, route == nil && c.TakesOneCall()
	}
	if route != nil {
		p.take(c, *route)
		return route.Storage, true
	}
	return storage, true
}

func (p *plan) allowedOnNewGuest(needed journey.Privilege) bool {
	if needed.Storage != "" {
		return p.has(grant{"/storage/" + needed.Storage, needed.Name})
	}
	return slices.ContainsFunc(p.onNewGuest(needed.Name), p.has)
}

// roomFor returns an obstacle if the target node is down, or its storage surely too small.
func (p *plan) roomFor(c journey.Clone) *journey.Obstacle {
	for _, storage := range c.Destinations() {
		room, err := p.Proxmox.Room(p.Ctx, c.To, storage)
		if err != nil {
			return &journey.Obstacle{
				Cause: fmt.Sprintf("Node %s does not answer about its storage %s.", c.To, storage),
				Cure:  "Check that the node is in the cluster and up, and that the storage is active there.",
			}
		}
		least := c.LeastRoom(storage, func(volume string) int64 { return p.Used(c.Source.Node, volume) })
		if room == 0 || room < least {
			return &journey.Obstacle{
				Cause: fmt.Sprintf("Storage %s on node %s has %d MiB free, and the guest takes at least %d MiB.", storage, c.To, room>>20, least>>20),
				Cure:  "Make room there, or name another storage or node.",
			}
		}
	}
	return nil
}

func (p *plan) advise(obstacle *journey.Obstacle) {
	p.Advice = &finding.Advice{IfRefusal: pve.WrongPlace, Finding: finding.Finding{
		Kind: finding.CloneStuck, Subject: finding.StuckClone(p.Caller, p.Guest.VMID, p.Asked.Home), Caller: p.Caller, VMID: p.Guest.VMID,
		Title: fmt.Sprintf("%s cannot clone guest %d from node %s to %s", p.Caller, p.Guest.VMID, p.Guest.Node, p.Asked.Home),
		Cause: obstacle.Cause, Cure: obstacle.Cure,
	}}
}

// take turns a route into the job's steps.
func (p *plan) take(c journey.Clone, route journey.Route) {
	first := map[string]string{"full": "1", "storage": route.Storage, "format": route.Format, "target": c.To}
	if route.Linked {
		first["full"] = "0"
	}
	made, madeOn, arrived := c.FirstStorages(route), c.To, c.FirstStorages(route)
	if route.Migrates {
		first["target"], madeOn, arrived = "", c.Source.Node, c.Destinations()
		form := url.Values{"target": {c.To}}
		if route.TargetStorage != "" {
			form.Set(map[string]string{pve.QEMU: "targetstorage", pve.LXC: "target-storage"}[c.Source.Type], route.TargetStorage)
		}
		// A disk on shared storage stays where it is.
		staying := func(storage string) bool { return c.Storages[storage].Shared }
		var lanes []job.Lane
		step := job.Step{Kind: "migrate", Node: madeOn, Class: p.copyClass()}
		if carried := slices.DeleteFunc(slices.Clone(made), staying); len(carried) > 0 {
			lanes = p.lanesOfAll(c.To, slices.DeleteFunc(c.Destinations(), staying))
			freeAtTheEnd(&step, p.lanesOfAll(madeOn, carried))
		}
		p.then(step, lanes, post, "migrate", p.limited(form))
		p.Then[0].Notes.LocksTarget = slices.ContainsFunc(arrived, func(name string) bool { return c.Storages[name].LocksToImport() })
	}
	p.sendInstead(first)
	for _, m := range route.Moves {
		kind, action, form := "move-disk", "move_disk", url.Values{"disk": {m.Disk}}
		if c.Source.Type == pve.LXC {
			kind, action, form = "move-volume", "move_volume", url.Values{"volume": {m.Disk}}
		}
		form["storage"], form["delete"] = []string{p.Params["storage"]}, []string{"1"}
		if m.Format != "" {
			form.Set("format", m.Format)
		}
		lanes := p.lanesOfAll(c.To, slices.Concat(arrived, c.Destinations()))
		p.then(job.Step{Kind: kind, Node: c.To, Class: p.copyClass(), Repeatable: true}, lanes, post, action, p.limited(form))
	}
	// If the guest has moved by then, the undo follows it.
	if c.Config.Bool("protection") {
		p.then(job.Step{Kind: "config", Node: madeOn, Class: job.Short, Undo: true}, nil, put, "config", url.Values{"protection": {"0"}})
	}
	lanes := p.lanesOfAll(madeOn, slices.Concat(made, c.Destinations()))
	p.then(job.Step{Kind: "destroy", Node: madeOn, Class: job.Short, Undo: true}, lanes, http.MethodDelete, "", nil)
}

// limited passes the caller's limit on bandwidth on to a later step.
func (p *plan) limited(form url.Values) url.Values {
	if limit := p.Params.Int("bwlimit", -1); limit >= 0 {
		form.Set("bwlimit", strconv.Itoa(limit))
	}
	return form
}

// then adds a later step, which takes turns in some lanes. Its Kind lacks the type of guest.
func (p *plan) then(step job.Step, lanes []job.Lane, method, action string, form url.Values) {
	step.Kind = p.Guest.Type + "-" + step.Kind
	takeTurns(&step, lanes)
	p.Then = append(p.Then, engine.LaterStep{Step: step, Method: method, Action: action, Form: form})
}

func (p *plan) lanesOfAll(node string, storages []string) (lanes []job.Lane) {
	for _, name := range storages {
		lanes = append(lanes, p.lanesOf(node, cmp.Or(name, job.AnyStorage))...)
	}
	return lanes
}
