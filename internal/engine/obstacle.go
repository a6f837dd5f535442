package engine

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/locks"
	"github.com/pvegate/pvegate/internal/pve"
)

const (
	// foreignFor is how long we assume that a task started outside pvegate needs its storage's lock, unless it is copying.
	foreignFor = 2 * time.Minute
	// maxForeign is the most logs of such tasks that one check reads.
	maxForeign = 10
	// leastRoom is what a full storage must have gained to be worth another try.
	leastRoom = 1 << 20
)

// lookAt checks an obstacle again, and returns its current state, or nil if it is gone. If Proxmox does not answer, it stays.
func (a *Attempt) lookAt(ctx context.Context, h *locks.Obstacle) *locks.Obstacle {
	stays := true
	switch h.Reason {
	case locks.NodeDown: // A node's proxy can answer while its daemon, which runs the job, is down.
		stays = pve.Unanswered(a.awaitDaemon(ctx))
	case locks.GuestLocked:
		config, err := a.Proxmox.Config(ctx, a.Guest(h.Lock.Guest), "")
		now := *h
		now.Task = a.taskOn(ctx, h.Lock.Guest, config["lock"], pve.LocksItsGuest)
		stays = pve.Unanswered(err) || config.Has("lock") || now.Task != ""
		if stays && !pve.Unanswered(err) {
			return &now
		}
	case locks.Contended:
		stays = !h.Until.IsZero() || a.meetsForeignWork(ctx)
	case locks.Full:
		room, _ := a.Proxmox.Room(ctx, a.Job.Node(), h.Lock.Storage)
		stays = room < h.Room+leastRoom
	}
	if !stays {
		return nil
	}
	return h
}

// taskOn describes a running task that has the guest locked, or returns "". Most task IDs name their guest, and counts picks
// the types that matter. Tasks that work on several guests or make a new one are matched by the "lock" in the guest's config.
func (a *Attempt) taskOn(ctx context.Context, vmid int, lockWord string, counts func(taskType string) bool) string {
	tasks, _ := a.Proxmox.ActiveTasks(ctx, a.Job.Node()) // Without the list no task is known.
	for _, task := range tasks {
		if a.Job.Asked.Source == vmid && a.isOurs(task) { // Other clones of the source share it.
			continue
		}
		if (task.ID == strconv.Itoa(vmid) && counts(task.Type)) || pve.SetsLock(task.Type, lockWord) {
			return "a " + task.Type + " task"
		}
	}
	if lockWord == "backup" { // A backup takes minutes, and is root's task, which few callers may see.
		if auditor, _ := a.engine.Access.Allowed(ctx, a.Proxmox, "/nodes/"+a.Job.Node(), "Sys.Audit"); !auditor {
			return locks.UnseenBackup
		}
	}
	return ""
}

// reasonToWait returns a result if the call should not be sent yet. Most calls can simply be sent and retried
// after a refusal. This is for those that cannot be repeated, because they do damage before they fail.
func (a *Attempt) reasonToWait(ctx context.Context) *core.Result {
	if a.Job.Step().Repeatable || len(a.Job.Step().Lanes) == 0 {
		return nil
	}
	// A destroy without quorum frees the disks, and then fails. But that a node has none may only be a guess.
	if a.engine.LacksQuorum(a.Job.Node()) && a.Job.Waiting.Before < a.engine.Ledger.Policy().NodeDown {
		return &core.Result{Outcome: job.Obstructed, Obstacle: locks.Obstacle{Lock: job.NodeLock(a.Job.Node()), Reason: locks.NoQuorum}}
	}
	lane := a.Job.Step().Lanes[len(a.Job.Step().Lanes)-1]
	if lane.Guest == 0 && a.View(func(v core.View) bool { return v.Locks().WaitsOutContention(a.Job) }) && a.meetsForeignWork(ctx) {
		return &core.Result{Outcome: job.Obstructed, Obstacle: locks.Obstacle{Lock: job.StorageLock(lane), Reason: locks.Contended}}
	}
	return nil
}

// meetsForeignWork reports whether a task that bypassed pvegate may be holding or
// awaiting a storage's lock. Nothing tells which storage's, so any on the node counts,
// and for shared storage any in the cluster.
func (a *Attempt) meetsForeignWork(ctx context.Context) bool {
	tasks, _ := a.Proxmox.ActiveTasks(ctx, a.Job.Node()) // Without the list none is known.
	if slices.ContainsFunc(a.Job.Step().Lanes, func(l job.Lane) bool { return l.Guest == 0 && l.Node == "" }) {
		everywhere, _ := a.Proxmox.ActiveTasks(ctx, "")
		tasks = append(tasks, slices.DeleteFunc(everywhere, func(t pve.UPID) bool { return t.Node == a.Job.Node() })...)
	}
	tasks = slices.DeleteFunc(tasks, func(t pve.UPID) bool {
		kind := a.engine.byTask[t.Type]
		return kind == nil || kind.NewLog == nil || kind.NewLog(&job.Job{}, Notes{}) == nil || time.Since(time.Unix(t.Start, 0)) > foreignFor || a.isOurs(t)
	})
	return slices.ContainsFunc(tasks[:min(len(tasks), maxForeign)], func(task pve.UPID) bool {
		t := tail{task: task, reader: a.engine.byTask[task.Type].NewLog(&job.Job{}, Notes{})}
		return t.readLog(ctx, a.Proxmox) == nil && !t.closing && !t.stage.Copying
	})
}

// isOurs reports whether a task belongs to a job, or may belong to one that is still waiting for Proxmox's reply.
func (a *Attempt) isOurs(task pve.UPID) bool {
	return a.View(func(v core.View) bool {
		for j := range v.Started() {
			if own, _ := pve.ParseUPID(j.TaskLike()); j.State == job.Sending && j.ID != a.Job.ID && own.Like(task) {
				return true
			}
		}
		return v.JobByTask(task.String()) != nil
	})
}

// fullest describes the storage with the least room among those where the job would wait for some.
func (a *Attempt) fullest(ctx context.Context) (fullest locks.Obstacle, found bool) {
	for _, need := range a.Job.Step().Locks {
		if need.Lock == job.RoomLock(need.Lane) {
			room, _ := a.Proxmox.Room(ctx, a.Job.Node(), need.Storage) // If it cannot be read, time alone ends the wait.
			if !found || room < fullest.Room {
				fullest, found = locks.Obstacle{Lock: need.Lock, Reason: locks.Full, Room: room}, true
			}
		}
	}
	return fullest, found
}
