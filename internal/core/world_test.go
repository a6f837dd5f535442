package core

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// world is a state with a clock that a test moves by hand.
type world struct {
	state  *State
	policy Policy
	now    time.Time
	jobs   int
}

func newWorld() *world {
	return &world{state: NewState(), policy: DefaultPolicy(), now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
}

func (w *world) view() View { return w.state.At(w.now, &w.policy) }

// on commits a batch as the ledger does: decide, take the writes back out, and apply them.
func (w *world) on(replica string, decide func(*Tx)) []Event {
	tx := w.view().Begin(replica)
	decide(tx)
	tx.Schedule(true)
	changes, events := tx.Undo()
	for _, change := range changes {
		w.state.Set(change.Key, change.Record)
	}
	return events
}

func (w *world) do(decide func(*Tx)) { w.on("a", decide) }

func (w *world) pass(d time.Duration) {
	w.now = w.now.Add(d)
	w.do((*Tx).Upkeep)
}

func (w *world) asker(caller, agent string) Asker {
	return Asker{Caller: caller, Client: ClientFor(agent, false), Conn: "c", Asked: w.now}
}

func (w *world) check(vmid int, caller string) (verdict Verdict) {
	w.do(func(tx *Tx) { verdict = tx.Check(vmid, w.asker(caller, "curl"), true) })
	return verdict
}

func (w *world) offer(s Search) (id int, err error) {
	w.do(func(tx *Tx) { id, err = tx.Offer(s) })
	return id, err
}

func (w *world) job(caller string, vmid int, lanes ...Lane) Job {
	w.jobs++
	id := fmt.Sprint("job", w.jobs)
	return Job{ID: id, Spare: "issued-" + id, Digest: id, Caller: caller, Node: "pve1", GuestType: "qemu", VMID: vmid, Lanes: lanes, Class: Bulk, Request: []byte("sealed")}
}

func (w *world) apply(j Job) (job *Job, err error) {
	w.do(func(tx *Tx) { job, err = tx.Admit(Application{Job: j, Asked: w.now}) })
	if err == nil {
		job = w.view().Job(job.ID)
	}
	return job, err
}

func (w *world) create(caller string, vmid int) (*Job, error) {
	j := w.job(caller, vmid)
	j.Claims = true
	return w.apply(j)
}

// runToEnd takes a started job through a task with that result.
func (w *world) runToEnd(t *testing.T, j *Job, err error, result Result) {
	t.Helper()
	require.NoError(t, err)
	w.do(func(tx *Tx) {
		tx.Begun(j.Run(), "task-"+j.ID)
		tx.Part(j.ID, true)
		require.True(t, tx.Conclude(j.Run(), Outcome{Result: result}).Finished())
	})
}
