package engine

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

// finding is what one look for a lost request has turned up.
type finding struct {
	task    string
	outcome *core.Outcome
	// fallback is the outcome if nothing better shows in time. Without one the search goes on.
	fallback *core.Outcome
}

var noTrace = finding{fallback: &core.Outcome{Result: core.NoTrace}}

// search finds out what became of a request whose reply was lost. Silence counts
// only from when the node's daemon is known to have reached the request.
func (r *runner) search(ctx context.Context, sent time.Time) *core.Outcome {
	policy := r.ledger.Policy()
	patience := policy.LostAfter
	if r.job.Patience > 0 { // It may be waiting for the lock, with no task to show for it.
		patience += policy.LockTimeout
	}
	like, _ := pve.ParseUPID(r.job.Spare)
	var reached time.Time
	for {
		overdue := !reached.IsZero() && time.Since(reached) > patience
		found, err := r.look(ctx, like, sent)
		if err == nil && found.task == "" && found.outcome == nil && reached.IsZero() {
			if err = r.proxmox.AwaitDaemon(ctx, like); err == nil {
				reached = time.Now()
			}
		}
		if err != nil {
			if outcome, goOn := r.endure(ctx, err); !goOn {
				return outcome
			}
			continue
		}
		r.silentSince = time.Time{}
		switch {
		case found.task != "":
			return r.follow(ctx, found.task)
		case found.outcome != nil:
			return found.outcome
		case overdue && found.fallback != nil:
			return found.fallback
		case !sleep(ctx, policy.LostAfter/10):
			return nil
		}
	}
}

func (r *runner) look(ctx context.Context, like pve.UPID, sent time.Time) (finding, error) {
	ctx, cancel := context.WithTimeout(ctx, pollWithin)
	defer cancel()
	switch trace := r.order.Trace; {
	case trace.Volume != "":
		return r.lookForVolume(ctx)
	case r.order.Request.Method == http.MethodPut && trace.Settings != nil:
		return r.lookAtConfig(ctx, trace)
	}
	tasks, err := r.proxmox.TasksLike(ctx, like, r.ledger.Now().Sub(sent))
	if err != nil {
		return finding{}, err
	}
	var ambiguous bool
	tasks = store.Read(r.ledger, func(v core.View) []pve.Task {
		ambiguous = v.HasLookalike(r.job)
		return slices.DeleteFunc(tasks, func(t pve.Task) bool { return v.JobByTask(t.UPID) != nil })
	})
	if len(tasks) > 0 && r.job.Source == 0 && r.order.Trace.Settings == nil {
		if ambiguous {
			why := "Proxmox's reply was lost, and its task cannot be told from another request's"
			return finding{fallback: &core.Outcome{Result: core.Unknown, Exit: why}}, nil
		}
		return finding{task: tasks[0].UPID}, nil
	}
	// A clone's task bears the source's ID, and a guest has many config tasks, so the log must tell.
	var mute []pve.Task
	for _, task := range tasks {
		upid, _ := pve.ParseUPID(task.UPID)
		lines, err := r.proxmox.TaskLog(ctx, upid, 0)
		if err != nil {
			return finding{}, err
		}
		target, named := pve.CloneTarget(lines)
		if target == r.job.VMID || mentions(lines, r.order.Trace.Settings) {
			return finding{task: task.UPID}, nil
		} else if !named {
			mute = append(mute, task)
		}
	}
	if !r.job.Claims || r.job.Overwrites {
		return noTrace, nil
	}
	return r.lookAtGuest(ctx, mute)
}

// mentions reports whether a config task's log names every one of some settings.
func mentions(lines []string, settings map[string]string) bool {
	for key := range settings {
		if !slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, key) }) {
			return false
		}
	}
	return len(settings) > 0
}

// lookAtGuest serves where no log names the new ID. The guest counts as the
// job's only if it has the name asked for, and one of the mute tasks succeeded.
func (r *runner) lookAtGuest(ctx context.Context, mute []pve.Task) (finding, error) {
	exists, err := r.proxmox.Exists(ctx, r.job.VMID)
	if err != nil || !exists {
		return noTrace, err
	}
	taken := finding{fallback: &core.Outcome{Result: core.IDTaken}}
	if slices.ContainsFunc(mute, func(t pve.Task) bool { return t.EndTime == 0 }) {
		taken.fallback = nil
	}
	if !slices.ContainsFunc(mute, func(t pve.Task) bool { return pve.Succeeded(t.Status) }) {
		return taken, nil
	}
	config, err := r.proxmox.Config(ctx, r.guest(cmp.Or(r.order.Trace.Home, r.job.Node)), "")
	if pve.IsMissing(err) || pve.StatusOf(err) == http.StatusForbidden {
		return taken, nil
	}
	if err == nil && !config.Has("lock") && (r.job.Name == "" || r.job.Name == config.GuestName()) {
		return finding{outcome: &core.Outcome{Result: core.Succeeded, Exit: "OK"}}, nil
	}
	return taken, err
}

func (r *runner) lookAtConfig(ctx context.Context, trace Trace) (finding, error) {
	config, err := r.proxmox.Config(ctx, r.guest(r.job.Node), "")
	if pve.IsMissing(err) {
		return noTrace, nil
	}
	for key, before := range trace.Settings {
		if config[key] == before {
			return noTrace, err
		}
	}
	if err != nil || len(trace.Settings) == 0 {
		return noTrace, err
	}
	return finding{outcome: r.success(pve.Success[*string](nil))}, nil
}

func (r *runner) lookForVolume(ctx context.Context) (finding, error) {
	if !r.volumeIsNew {
		why := "Proxmox's reply was lost, and the volume may have been there before"
		return finding{outcome: &core.Outcome{Result: core.Unknown, Exit: why}}, nil
	}
	id, err := r.findVolume(ctx)
	if id == "" {
		return noTrace, err
	}
	return finding{outcome: r.success(pve.Success(id))}, nil
}

// findVolume returns the ID of the volume that the job allocates, or "".
func (r *runner) findVolume(ctx context.Context) (string, error) {
	trace, query := r.order.Trace, url.Values{"vmid": {strconv.Itoa(r.job.VMID)}}
	volumes, err := pve.Get[[]pve.Params](ctx, r.proxmox, query, "nodes", r.job.Node, "storage", trace.Storage, "content")
	for _, volume := range volumes {
		if id := volume["volid"]; strings.HasSuffix(id, ":"+trace.Volume) || strings.HasSuffix(id, "/"+trace.Volume) {
			return id, nil
		}
	}
	return "", err
}
