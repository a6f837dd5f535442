package engine

import (
	"context"
	"hash/crc32"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/pace"
	"github.com/pvegate/pvegate/internal/pause"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

const (
	fastestPoll = 25 * time.Millisecond
	// slowestTurnPoll bounds how long a storage stays idle after a turn has ended.
	slowestTurnPoll = 100 * time.Millisecond
	// copyPoll is the poll interval early in a copy, when no other job is waiting on the result.
	copyPoll    = 200 * time.Millisecond
	slowestPoll = 2 * time.Second
	// lateness sets the poll interval to 1/25 of the time that a stage has taken so far.
	lateness = 25
	// storeLogEvery spares the store a commit for each line of progress.
	storeLogEvery = time.Second
	// statusEvery catches a task that was killed, whose log has no last line.
	statusEvery = 3 * time.Second
	// pollsPerSecond bounds the polls of all jobs together. On a large cluster thousands of tasks
	// run at once, and all their polls go through one node's proxy, which has other clients too.
	// A task's firstPolls do not count, so that short ones are not held up by long ones.
	pollsPerSecond, firstPolls = 500, 3
	// A failure is judged by the lines with which its log begins, which say how far the task got, and those with which it ends.
	firstLines, lastLines = 50, 100
	pollWithin            = 35 * time.Second
)

// tail is a task's log as far as it has been read.
type tail struct {
	task   pve.UPID
	reader LogReader
	stage  Stage
	// unsaved holds the lines not yet stored with the job. measured counts the disks already reported to the core.
	unsaved        []string
	read, measured int
	// kept holds the first and the last lines that are not of progress.
	kept []string
	// closing means that the last line looks like the end of the task. A caller could forge it, so the status must confirm it.
	closing bool
	exit    string
	// stageBegan is when the task began to allocate, to copy, or to tidy up after a copy.
	stageBegan time.Time
	// alive is when the task was last known to be running.
	alive time.Time
	// opening means that the copy's first speed sample is not reported yet. opened is the percentage at which it began.
	opening bool
	opened  float64
	// stirred means that some progress of that copy has been reported.
	stirred bool
	// reported is the Stage.Source that was last stored.
	reported string
	// allocation is how long the task last took to allocate a disk.
	allocation time.Duration
	keepsTurn  bool
	// looked is when Kind.IsCopying last answered.
	looked time.Time
}

// follow records the job's task and watches it. A client that has no task ID yet gets this one, unless the job will outlast the task.
func (a *Attempt) follow(ctx context.Context, task string) *core.Result {
	run := a.Job.Run()
	if !a.record(ctx, func(tx *core.Tx) *job.Job { return tx.Begun(run, task) }) {
		return nil
	}
	return a.watch(ctx)
}

// watch polls the job's task until it ends, whether or not the client does.
func (a *Attempt) watch(ctx context.Context) *core.Result {
	t := &tail{stageBegan: time.Now(), alive: time.Now()}
	t.task, _ = pve.ParseUPID(a.Job.Task())
	if a.kind.NewLog != nil {
		t.reader = a.kind.NewLog(a.Job, a.Payload.Notes)
	}
	if a.Job.Control.Cancelled {
		_, _ = a.Proxmox.StopTask(ctx, t.task) // The stop came before there was a task. If this fails the task runs on.
	}
	if a.Job.Quiet() {
		if outcome := a.awaitEndQuietly(ctx, t.task); outcome != nil {
			return outcome
		}
		t.stageBegan, t.alive = time.Now(), time.Time{} // So the next poll comes at once, and asks for the status.
	}
	run, saved := a.Job.Run(), time.Now()
	for polls := 0; pause.Sleep(ctx, a.untilNextPoll(t)); polls++ {
		if polls >= firstPolls && a.engine.polls.Wait(ctx) != nil {
			break
		}
		if err := t.poll(ctx, a.Proxmox); err != nil {
			if outcome, goOn := a.afterFailedRead(ctx, err); !goOn {
				return outcome
			}
			continue
		}
		a.silentSince = time.Time{}
		if t.exit != "" {
			return a.ending(ctx, t)
		}
		a.lookForCopy(ctx, t)
		phase := core.Progress{Copying: t.stage.Copying, Freeing: t.stage.Freeing}.PhaseOf(a.Job)
		// Other jobs may be waiting for this copy's first speed sample. One shorter than copyPoll is too inexact to use.
		opened := t.opening && t.stage.Percent >= t.opened+pace.Stretch && time.Since(t.stageBegan) >= copyPoll
		// Its first progress shows that such a sample will come, which is news only if that is not soon.
		stirred := t.opening && !t.stirred && t.stage.Percent > t.opened && time.Since(t.stageBegan) >= copyPoll
		t.opening, t.stirred = t.opening && !opened, t.stirred || stirred
		turnChanged := t.reviewTurn(a.engine.Ledger.Policy(), saved)
		if phase != a.Job.Attempt.Phase || opened || stirred || turnChanged || t.stage.Source != t.reported || (len(t.unsaved) > 0 && time.Since(saved) >= storeLogEvery) {
			progress := t.take()
			saved = time.Now()
			// This stores the phase and runs the scheduler, so the next job starts in the commit that ends this one's turn.
			if !a.record(ctx, func(tx *core.Tx) *job.Job { return tx.Saw(run, progress) }) {
				return nil
			}
		}
	}
	return nil
}

func (a *Attempt) ending(ctx context.Context, t *tail) *core.Result {
	outcome := &core.Result{Outcome: job.Succeeded, Exit: t.exit}
	if !pve.Succeeded(t.exit) {
		a.Log = t.kept
		outcome = a.judge(ctx, t.exit)
	}
	outcome.Progress = t.take()
	if t.reader != nil {
		outcome.Orphans = t.reader.Orphans(pve.Succeeded(t.exit))
	}
	return outcome
}

// take returns the progress that has not been stored yet, and marks it as stored.
func (t *tail) take() core.Progress {
	p := core.Progress{Lines: slices.Clip(t.unsaved), Read: t.read, Copying: t.stage.Copying, Disks: t.stage.Disks - t.measured, Percent: t.stage.Percent}
	p.Freeing, p.KeepsTurn, t.unsaved = t.stage.Freeing, t.keepsTurn && t.exit == "", nil
	if p.Copying {
		t.measured = t.stage.Disks
	}
	t.reported = t.stage.Source
	if t.reported != "" {
		p.Disk = crc32.ChecksumIEEE([]byte(t.reported))
	}
	return p
}

// poll reads the log, and asks for the status only when it may have changed.
func (t *tail) poll(ctx context.Context, proxmox pve.Client) error {
	ctx, cancel := context.WithTimeout(ctx, pollWithin)
	defer cancel()
	if err := t.readLog(ctx, proxmox); err != nil || (!t.closing && time.Since(t.alive) < statusEvery) {
		return err
	}
	t.alive = time.Now()
	exit, err := proxmox.TaskExit(ctx, t.task)
	if exit != "" && !t.closing {
		err = t.readLog(ctx, proxmox)
	}
	if err == nil {
		t.exit = exit
	}
	return err
}

// readLog reads the new lines. It leaves an apparent last line unconsumed, in case more lines follow it.
func (t *tail) readLog(ctx context.Context, proxmox pve.Client) error {
	for {
		lines, err := proxmox.TaskLog(ctx, t.task, t.read)
		more := len(lines) == pve.LogPage
		t.closing = len(lines) > 0 && pve.IsLastLine(lines[len(lines)-1])
		if t.closing {
			lines = lines[:len(lines)-1]
		}
		if len(lines) > 0 {
			t.alive = time.Now()
		}
		t.unsaved, t.read = append(t.unsaved, lines...), t.read+len(lines)
		for _, line := range lines {
			if _, progress := pve.Transferred(line); !progress {
				t.kept = append(t.kept, line)
			}
		}
		if len(t.kept) > firstLines+lastLines {
			t.kept = slices.Delete(t.kept, firstLines, len(t.kept)-lastLines)
		}
		if t.reader != nil && (len(lines) > 0 || !t.stage.Copying) {
			for _, line := range lines {
				t.reader.Read(line)
			}
			t.advance(t.reader.Stage())
		}
		if err != nil || !more {
			return err
		}
	}
}

// advance starts the clock again whenever a copy begins or ends.
func (t *tail) advance(stage Stage) {
	if stage.Copying && !t.stage.Copying {
		t.allocation = time.Since(t.stageBegan) / time.Duration(max(stage.Disks-t.measured, 1))
	}
	nextCopy := stage.Disks != t.stage.Disks || (stage.Percent >= 100) != (t.stage.Percent >= 100)
	if stage.Copying != t.stage.Copying || (stage.Copying && nextCopy) {
		t.stageBegan = time.Now()
	}
	if stage.Source != t.stage.Source {
		t.opening, t.opened, t.stirred = stage.Source != "" && stage.Percent < 100-pace.Stretch, stage.Percent, false
	}
	t.stage = stage
}

// untilNextPoll returns the wait before the next poll. During an allocation it goes by how long earlier ones took.
func (a *Attempt) untilNextPoll(t *tail) time.Duration {
	elapsed := time.Since(t.stageBegan)
	return store.Read(a.engine.Ledger, func(v core.View) time.Duration {
		inTurn := !t.stage.Copying && !t.stage.Freeing && !t.closing
		if wait := v.Pace().NextLook(a.Job, t.stage.Disks > t.measured, elapsed); inTurn && wait > 0 {
			return max(wait, fastestPoll/4) // Such quick polls last only while the turn is about to end.
		}
		return t.pause(elapsed, v.Policy.Turn)
	})
}

// pause returns the wait before the next poll, given how long the stage has lasted. It is short while other jobs
// may be waiting for the storage or the end is near, and grows during a copy.
func (t *tail) pause(elapsed, turn time.Duration) time.Duration {
	wait, percent := max(elapsed/lateness, min(elapsed/2, copyPoll)), t.stage.Percent
	switch {
	case t.closing, !t.stage.Copying && (elapsed < turn || t.stage.Allocating):
		wait = min(elapsed/lateness, slowestTurnPoll)
	case t.opening && percent == t.opened: // It has not moved yet.
		wait = max(wait, elapsed/8, 2*fastestPoll)
	case t.opening: // Its time is a sample of the storage's speed.
		wait = max(elapsed/8, 2*fastestPoll)
	case t.stage.Copying && percent > 0 && percent < 100:
		// A copy can leap ahead over an empty stretch of disk, so the estimate is trusted only so far.
		remaining := float64(elapsed) * (100 - percent) / percent
		wait = time.Duration(max(min(remaining/2, float64(max(elapsed/4, 2*copyPoll))), float64(copyPoll/2)))
	}
	return min(max(wait, fastestPoll), slowestPoll)
}
