package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/locks"
	"github.com/pvegate/pvegate/internal/core/record"
)

// fullFor is the longest pause between tries on a full storage that is not seen to gain room.
const fullFor = 5 * time.Minute

// obstructed requeues a job that met an obstacle. The attempt changed nothing, so it is not counted. If the job
// may not wait any longer, it fails with Proxmox's own error.
func (tx *Tx) obstructed(j job.Job, o Result) {
	h, lasts, pause := o.Obstacle, time.Duration(0), time.Duration(0)
	known := tx.Locks().Obstacle(h.Lock, h.Reason)
	waits := j.Waiting.Before < tx.Policy.QueueWait && !j.Control.Cancelled && !j.Control.NoRepeat
	switch h.Reason {
	case locks.GuestLocked:
		j.Waiting.BusySince = cmp.Or(j.Waiting.BusySince, tx.Now)
		if known != nil {
			j.Waiting.BusySince = record.Earlier(j.Waiting.BusySince, record.Later(j.Asked.At, known.Since))
		}
		limit := tx.Locks().GuestWait(&j, h.Task != "")
		outwaited := tx.Now.Sub(j.Waiting.BusySince) >= limit
		stale := h.MayBeStale() && (tx.Locks().IsStale(h) || (outwaited && limit > 0))
		if stale {
			tx.noteStaleLock(&j, h)
		}
		// A job that has overtaken another has already used up its wait.
		waits = waits && !outwaited && !stale && !tx.Locks().HasOvertaken(&j)
		if h.Task == "" {
			pause = tx.Policy.Backoff
		}
	case locks.NoQuorum: // Only another try shows that it is back.
		waits, lasts = waits && !tx.Policy.Client(j.Asked.Client).Person, 2*tx.Policy.Backoff
	case locks.Full:
		lasts = min(max(j.Waiting.Before, 10*tx.Policy.Backoff), fullFor)
		tx.reportJob(event.StorageFull, new(j), h.Lock.Lane.String())
	}
	if !waits && o.Exit != "" {
		tx.end(j, job.FailedInProxmox, o.Exit)
		return
	}
	if known == nil {
		tx.Locks().Obstruct(h, lasts)
	}
	if line := "waiting for " + h.String(); !slices.Contains(j.Log, "pvegate: "+line) {
		j.Note(line)
		tx.reportJob(event.JobRetried, new(j), cmp.Or(o.Exit, line))
	}
	j.Tries--
	tx.requeue(j, pause, "it waits for "+h.String())
}

// noteStaleLock has later writes refused at once for a lock that no task will remove.
func (tx *Tx) noteStaleLock(j *job.Job, h locks.Obstacle) {
	tx.Locks().NoteStaleLock(h)
	tx.Events.Add(event.LockLeft, j.Asked.Caller, h.Lock.Guest, j.Asked.GuestType+" "+h.Word)
}
