package engine

import (
	"context"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
)

const (
	fastestPoll = 25 * time.Millisecond
	// slowestTurnPoll bounds how long a lane stays idle after a turn has ended.
	slowestTurnPoll = 100 * time.Millisecond
	// copyPoll is the pace early in a copy, which holds up nobody but its own client.
	copyPoll    = 200 * time.Millisecond
	slowestPoll = 2 * time.Second
	// lateness is the part of a step's length by which its end may be noticed late: 1 in 25.
	lateness = 25
	// storeLogEvery spares the store a commit for each line of progress.
	storeLogEvery = time.Second
	// statusEvery catches a task that was killed, whose log has no last line.
	statusEvery = 3 * time.Second
	pollWithin  = 35 * time.Second
)

// tail is a task's log as far as it has been read.
type tail struct {
	task     pve.UPID
	progress pve.Progress
	// unsaved holds the lines that the job's record lacks.
	unsaved []string
	read    int
	closed  bool
	exit    string
	// phase is when the task began its present step: allocating, copying, or tidying up after a copy.
	phase, asked time.Time
}

// watch polls the job's task until it ends, whether or not the client does.
func (r *runner) watch(ctx context.Context) *core.Outcome {
	task, _ := pve.ParseUPID(r.job.Task())
	t := &tail{task: task, phase: time.Now(), asked: time.Now()}
	if r.job.Stop {
		_, _ = r.proxmox.StopTask(ctx, task) // The stop came before there was a task. If this fails the task runs on.
	}
	run, saved := r.job.Run(), time.Now()
	for sleep(ctx, t.pause(time.Since(t.phase), r.ledger.Policy().Turn)) {
		before := t.progress
		if err := t.poll(ctx, r.proxmox); err != nil {
			if outcome, goOn := r.endure(ctx, err); !goOn {
				return outcome
			}
			continue
		}
		r.silentSince = time.Time{}
		if t.exit != "" {
			return r.ending(t)
		}
		if t.progress.NewStepSince(before) {
			t.phase = time.Now()
		}
		turned := t.progress.Copying != r.job.Turn.IsZero()
		if turned || !r.job.Blind.IsZero() || (len(t.unsaved) > 0 && time.Since(saved) >= storeLogEvery) {
			sight := t.sight()
			if !r.record(ctx, func(tx *core.Tx) *core.Job { return tx.Saw(run, sight) }) {
				return nil
			}
			t.unsaved, saved = nil, time.Now()
		}
	}
	return nil
}

func (r *runner) ending(t *tail) *core.Outcome {
	outcome := &core.Outcome{Result: core.Succeeded, Exit: t.exit}
	if !pve.Succeeded(t.exit) {
		outcome = r.failure(t.exit)
	}
	outcome.Sight, outcome.Orphans = t.sight(), t.progress.Orphans
	return outcome
}

func (t *tail) sight() core.Sight {
	p := t.progress
	return core.Sight{Lines: slices.Clip(t.unsaved), Read: t.read, Copying: p.Copying, Disks: p.Disks, Percent: p.Percent}
}

// poll reads the log, and asks for the status only when it may have changed.
func (t *tail) poll(ctx context.Context, proxmox pve.Client) error {
	ctx, cancel := context.WithTimeout(ctx, pollWithin)
	defer cancel()
	if err := t.readLog(ctx, proxmox); err != nil || (!t.closed && time.Since(t.asked) < statusEvery) {
		return err
	}
	t.asked = time.Now()
	exit, err := proxmox.TaskExit(ctx, t.task)
	if exit != "" {
		err = t.readLog(ctx, proxmox)
	}
	if err == nil {
		t.exit = exit
	}
	return err
}

func (t *tail) readLog(ctx context.Context, proxmox pve.Client) error {
	for !t.closed {
		lines, err := proxmox.TaskLog(ctx, t.task, t.read)
		for _, line := range lines {
			if t.closed = t.closed || pve.IsLastLine(line); !t.closed {
				t.progress.Read(line)
				t.unsaved = append(t.unsaved, line)
				t.read++
			}
		}
		if err != nil || len(lines) < pve.LogPage {
			return err
		}
	}
	return nil
}

// pause is the wait before the next poll, once a step has lasted so long. It is
// short while others may wait for the turn or the end is near, and grows during a copy.
func (t *tail) pause(elapsed, turn time.Duration) time.Duration {
	pause, percent := max(elapsed/lateness, min(elapsed/2, copyPoll)), t.progress.Percent
	switch {
	case t.closed:
		return fastestPoll
	case !t.progress.Copying && elapsed < turn:
		pause = min(elapsed/lateness, slowestTurnPoll)
	case t.progress.Copying && percent > 0 && percent < 100:
		// A copy can leap ahead over an empty stretch of disk, so the estimate is trusted only so far.
		remaining := float64(elapsed) * (100 - percent) / percent
		pause = time.Duration(max(min(remaining/2, float64(elapsed/4)), float64(copyPoll/2)))
	}
	return min(max(pause, fastestPoll), slowestPoll)
}
