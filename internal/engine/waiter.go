package engine

import (
	"net/http"
	"strconv"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/observe/explain"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

const (
	// issueWithin is how long a task ID waits to be stored before it is given out regardless.
	issueWithin = time.Second
	// maxKept limits open connections: once a user has more unfinished jobs than this, its clients get a task ID at once.
	maxKept = 500
)

// waiter holds a job's client until it can be answered.
//
// Until a job has a task ID, only its waiter may send it. So a request that was answered with an error can never
// run later, whatever happens to the store. In turn, once a job may have a task ID, its client is never given an
// error.
type waiter struct {
	*Call
	job *job.Job
	// joined means that the request is a duplicate, and waits for a job which another request made.
	joined bool
	// showsID adds the guest's ID to the answer.
	showsID     bool
	errorAsTask bool
	// last is the latest attempt that this waiter began.
	last      *runner
	departure core.Departure
}

func (w *waiter) answer() Result {
	w.departure.Job = w.job.ID
	err := w.wait()
	if w.last != nil {
		w.departure.LastRun = w.last.run
	}
	if err != nil {
		return Fail(err)
	}
	if w.errorAsTask && w.job.End.Outcome == job.FailedInProxmox && !w.job.Reply.HasTask() && w.mayBeTemporary() {
		w.issueUnstored()
	}
	w.departure.Answered = w.Ctx.Err() == nil
	return w.result()
}

// mayBeTemporary reports whether the job's error may be temporary.
func (w *waiter) mayBeTemporary() bool {
	own := w.last.reply()
	return !pve.SaysMissing(w.job.End.Exit) && (own == nil || own.Status == http.StatusInternalServerError)
}

// wait returns nil once w.job has a task ID or has ended.
func (w *waiter) wait() error {
	e, id := w.Engine, w.job.ID
	changed, stop := e.Ledger.Watch(core.JobKey(id))
	defer stop()
	var impatient, storeCheck <-chan time.Time
	var handOver <-chan struct{} // It is closed if this replica stops or is cut off, so that another must answer the polls.
	switch {
	case w.job.Synchronous():
		storeCheck = time.Tick(issueWithin / 4)
	case w.joined, w.job.State == job.Queued && Read(w.Call, func(v core.View) int { return v.UnfinishedOf(pve.UserOf(w.Caller)) }) > maxKept:
		impatient = time.After(0)
	case w.Client.AnswerAfter > 0:
		impatient = time.After(time.Until(w.Arrived.Add(w.Client.AnswerAfter)))
		fallthrough
	default:
		handOver = e.handingOver()
	}
	for closed := e.queueing.Done(); ; {
		w.job = Read(w.Call, func(v core.View) *job.Job { return v.Job(id) })
		switch {
		case w.job == nil:
			return limits.RefusalError("the request was accepted, but its outcome is unknown")
		case w.job.Reply.HasTask() || w.job.Finished():
			return nil
		case w.Ctx.Err() != nil:
			return w.Ctx.Err()
		case closed == nil && w.job.State == job.Queued && !w.job.Synchronous():
			return errQueueClosed
		case w.job.Attempt.Owner == e.Ledger.Replica() && !w.joined:
			w.last = e.begin(w.job)
		}
		var due bool
		select {
		case <-changed:
		case <-impatient:
			due = true
		case <-handOver:
			due = true
		case <-closed: // Only a request that is on its way to Proxmox can still get a task ID.
			closed, handOver = nil, nil
		case <-storeCheck:
			if over, err := w.outlastStore(); over {
				return err
			}
		case <-w.Ctx.Done():
		case <-e.life.Done():
			return limits.RefusalError("this replica has stopped, so the outcome is unknown")
		}
		if due && e.queueing.Err() == nil {
			return w.issue()
		}
	}
}

// issue gives the job a task ID of pvegate's own. If the store is slow or down, the client still gets the ID:
// the job can already be found by it, and Tx.Leave records later that it was given out.
func (w *waiter) issue() error {
	id := w.job.ID
	issued, err := decide(w.Call, issueWithin, func(tx *core.Tx) (*job.Job, error) {
		return tx.Issue(id, func(j *job.Job) string { return explain.Of(tx.View).Activity(j, explain.SeesNoOthers) }), nil
	})
	switch {
	case err == nil && issued != nil:
		w.job = issued
	case w.Ctx.Err() != nil:
		return w.Ctx.Err()
	default:
		w.issueUnstored()
	}
	return nil
}

func (w *waiter) issueUnstored() {
	w.job = new(*w.job)
	w.job.Reply.TaskID, w.departure.TaskID = w.job.Reply.IDToIssue, w.job.Reply.IDToIssue
}

// outlastStore decides whether a synchronous call stops waiting because the store is down. It does if Proxmox
// has answered with success. It fails after storeWait, unless the call is still in flight.
func (w *waiter) outlastStore() (over bool, err error) {
	down, err := w.Engine.Ledger.Health()
	switch reply := w.last.reply(); {
	case err == nil:
		return false, nil
	case reply != nil && reply.OK():
		return true, nil
	case down < w.storeWait() || (w.job.State != job.Queued && reply == nil):
		return false, nil
	}
	return true, store.ErrUnavailable
}

func (w *waiter) result() Result {
	j, own := w.job, w.last.reply()
	// The first step's reply says nothing of the later ones, so a client that can poll gets the job's task ID.
	pollsLaterSteps := len(j.Steps) > 1 && j.Reply.HasTask() && !j.Asked.Synchronous
	switch {
	case own != nil && own.OK() && !pollsLaterSteps:
		return Answer(own, nil)
	case j.Reply.HasTask():
		envelope := pve.Envelope[string]{Data: j.Reply.TaskID}
		if !w.showsID {
			return Answer(envelope.Reply(http.StatusOK, "OK"), nil)
		}
		envelope.VMID = j.Asked.VMID
		reply := envelope.Reply(http.StatusOK, "OK")
		reply.Header.Set("X-Pvegate-Vmid", strconv.Itoa(j.Asked.VMID))
		return Answer(reply, nil)
	case j.State == job.Done: // Another replica took the job over.
		return Answer(pve.Success[*string](nil), nil)
	case j.End.Outcome == job.IDTaken:
		return Fail(pve.Failure(http.StatusBadRequest, j.End.Exit))
	case own != nil && j.End.Outcome != job.Cancelled && j.End.Outcome != job.Dropped && j.End.Outcome != job.WaitedTooLong:
		return Fail(own)
	}
	return Fail(pve.Failure(http.StatusInternalServerError, j.End.Exit))
}
