package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/test/rig"
)

const (
	// contestedFrom is far above what nextid offers. Operations that are close in time fight for one such ID.
	contestedFrom = 900_000
	// pollWithin moves a poll on from a paused replica.
	pollWithin = 2 * time.Second
)

var chaosStorages = []string{"local", "local-lvm", "shared"}

// worker is one tool with a token of its own. It picks a replica at random for each call.
type worker struct {
	*chaos
	caller rig.Caller
	random *rand.Rand
}

// operate makes a guest, under an ID that it is offered or one that others want too, and may destroy it.
func (w *worker) operate(n int) {
	w.random = rand.New(rand.NewPCG(w.seed, uint64(n)))
	name, vmid := fmt.Sprint("op", n), contestedFrom+n/16
	contested, storage := w.random.IntN(5) < 2, chaosStorages[w.random.IntN(len(chaosStorages))]
	destroys := contested || w.random.IntN(4) == 0
	if !contested {
		vmid = w.nextID()
	}
	upid := w.clone(step{vmid: vmid, name: name}, storage)
	if upid == "" {
		return
	}
	result := w.result(upid)
	w.change(func() { w.results[name] = result })
	if result == "OK" && destroys {
		w.destroy(step{released, vmid, name})
	}
}

// call returns a reply with no status if the connection broke.
func (w *worker) call(within time.Duration, method, path, form string) *pve.Reply {
	ctx, cancel := context.WithTimeout(w.Ctx, within)
	defer cancel()
	reply, err := w.caller.At(w.replica(w.random.IntN(replicaCount)).URL).Try(ctx, method, path, form)
	if err != nil {
		return &pve.Reply{}
	}
	return reply
}

func (w *worker) mayRetry() bool { return rig.NextPoll(w.Ctx) == nil }

func (w *worker) nextID() int {
	for ok := true; ok; ok = w.mayRetry() {
		began := tick()
		if id, err := pve.Decode[string](w.call(time.Minute, http.MethodGet, "cluster/nextid", "")); err == nil {
			vmid, _ := strconv.Atoi(id.Data)
			w.saw(step{offered, vmid, ""}, began, tick())
			return vmid
		}
	}
	return 0
}

// clone repeats the request until it has a task ID or a conflict, as bpg does.
// After a clear refusal it changes the description, so that Proxmox's record shows
// which try ran. Once a try is in doubt it must repeat that one exactly.
func (w *worker) clone(s step, storage string) (upid string) {
	form := fmt.Sprintf("full=1&newid=%d&name=%s&storage=%s", s.vmid, s.name, storage)
	try, inDoubt := 0, false
	for ok := true; ok && s.act != refused; ok = w.mayRetry() {
		began, description := tick(), fmt.Sprint("try", try)
		reply := w.call(time.Minute, http.MethodPost, clonePath, form+"&description="+description)
		task, _ := pve.Decode[string](reply)
		ended := tick()
		if inDoubt = inDoubt || !saysNotRun(reply); !inDoubt {
			w.turnDown(cloneKey(s.name, description), reply)
			try++
		}
		switch {
		case reply.OK():
			s.act = accepted
		case reply.Status == http.StatusBadRequest && strings.HasPrefix(reply.Reason, "unable to create VM"):
			s.act = refused
		default:
			s.act, ended = unanswered, never
		}
		w.count("clones " + string(s.act))
		if w.saw(s, began, ended); s.act == accepted {
			return task.Data
		}
	}
	return ""
}

func (w *worker) turnDown(request string, reply *pve.Reply) {
	w.change(func() { w.turnedDown[request] = reply.Reason })
	if strings.Contains(reply.Reason, "the store is unavailable") {
		w.count("refusals for want of the store")
	}
}

// result polls a task. A poll may fail only if its replica is dead or paused, or
// too starved of time to connect to Proxmox.
func (w *worker) result(upid string) string {
	for w.mayRetry() {
		reply := w.call(pollWithin, http.MethodGet, rig.TaskPath(upid)+"/status", "")
		if task, err := pve.Decode[pve.Task](reply); err != nil && reply.Status != 0 && !strings.Contains(reply.Reason, "can be reached") {
			return reply.Error()
		} else if task.Data.Status == "stopped" {
			return task.Data.ExitStatus
		}
	}
	return "running for ever"
}

// destroy is never repeated, since it could hit the ID's next owner.
func (w *worker) destroy(s step) {
	began, result := tick(), ""
	reply := w.call(time.Minute, http.MethodDelete, fmt.Sprint("nodes/pve1/qemu/", s.vmid), "")
	if task, err := pve.Decode[string](reply); err == nil {
		result = w.result(task.Data)
	} else if saysNotRun(reply) {
		w.turnDown(destroyKey(s.name), reply)
	}
	if result != "OK" {
		w.count("destroys not confirmed")
		w.change(func() { w.doubts = append(w.doubts, doubt{s, began}) })
		return
	}
	w.count("destroys done")
	w.saw(s, began, tick())
	if guest, _ := w.Sim.Guest(s.vmid); guest.Name == s.name {
		w.change(func() { w.results[s.name] = "destroyed, but the guest is still there" })
	}
}

// doubt is a destroy whose client does not know whether it ran.
type doubt struct {
	step
	began int64
}
