package core

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/core/record"
)

// The clients, by their habits.
const (
	plain      = "plain"
	tidy       = "deletes-after-error"
	lateDelete = "deletes-late"
)

// world is a state with a clock that a test moves by hand.
type world struct {
	state  *State
	policy limits.Policy
	now    time.Time
	jobs   int
}

func newWorld() *world {
	w := &world{state: NewState(), policy: limits.Default(), now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	w.policy.Clients = []limits.Client{{Name: plain}, {Name: tidy, DeletesAfterError: true}, {Name: lateDelete, DeletesLate: true}}
	return w
}

func (w *world) view() View { return w.state.At(w.now, &w.policy) }

// commit applies a batch as another replica sees it, through the stored form, and returns its events.
func (w *world) commit(replica string, decide func(*Tx)) (events []event.Event) {
	tx := w.view().Begin(replica)
	decide(tx)
	for _, change := range tx.Finish("commit") {
		switch r := change.Record; {
		case r == nil:
			w.state.Put(change.Key, nil)
		case reports.In(r) != nil:
			events = reports.In(r).Events
		default:
			stored := record.Record{Written: r.Written, Expires: r.Expires, Value: record.Blank(change.Key)}
			if err := json.Unmarshal(must(json.Marshal(r.Value)), stored.Value); err != nil {
				panic(err)
			}
			w.state.Put(change.Key, &stored)
		}
	}
	return events
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// do commits a decision, and starts the jobs that it lets start.
func (w *world) do(decide func(*Tx)) []event.Event {
	return w.commit("a", func(tx *Tx) {
		decide(tx)
		tx.Schedule(true)
	})
}

func (w *world) pass(d time.Duration) {
	w.now = w.now.Add(d)
	w.do((*Tx).Upkeep)
}

func (w *world) asker(caller string) ids.Asker {
	return ids.Asker{Caller: caller, Client: w.policy.Client(plain), Conn: "c", Asked: w.now}
}

func (w *world) check(vmid int, caller string) (verdict ids.Verdict) {
	w.do(func(tx *Tx) { verdict = tx.IDs().Check(vmid, w.asker(caller), true) })
	return verdict
}

func (w *world) offer(s ids.Search) (id int, err error) {
	w.do(func(tx *Tx) { id, err = tx.IDs().Offer(s) })
	return id, err
}

// request is a call with no locks yet.
func (w *world) request(caller string, vmid int) job.Job {
	w.jobs++
	id := fmt.Sprint("job", 999_999-w.jobs) // Real IDs are random, so they must not happen to sort by arrival.
	return job.Job{ID: id, Steps: []job.Step{{Class: job.Short, Sealed: []byte("sealed")}}, Reply: job.Reply{IDToIssue: "issued-" + id}, Asked: job.Request{
		Caller: caller, Client: plain, Node: "pve1", VMID: vmid, Digest: id, Login: caller,
	}}
}

// write is a call that changes a guest, and needs no storage.
func (w *world) write(caller string, vmid int, effect job.Effect) job.Job {
	j := w.request(caller, vmid)
	j.Asked.GuestType, j.Asked.Effect = "qemu", effect
	j.Take(job.NodeLock(j.Node()), job.Shared)
	j.Take(job.GuestLock(vmid), job.Exclusive)
	return j
}

// copyTo is a repeatable call that copies a disk to a storage.
func (w *world) copyTo(caller string, vmid int, storage job.Lane) job.Job {
	j := w.write(caller, vmid, "")
	j.Step().Class, j.Step().Repeatable = job.Bulk, true
	j.Take(job.StorageLock(storage), job.Shared)
	j.Take(job.CopyLock(storage), job.Shared)
	return j
}

func (w *world) apply(j job.Job) (job *job.Job, err error) {
	w.do(func(tx *Tx) { job, err = tx.Admit(Application{Job: j, Asked: w.now}) })
	if err == nil {
		job = w.view().Job(job.ID)
	}
	return job, err
}

func (w *world) create(caller string, vmid int) (*job.Job, error) {
	return w.apply(w.write(caller, vmid, job.Makes))
}

// runToEnd takes a started job through a task with that result.
func (w *world) runToEnd(t *testing.T, j *job.Job, result job.Outcome) {
	t.Helper()
	w.do(func(tx *Tx) {
		tx.Begun(j.Run(), "task-"+j.ID)
		tx.Leave(Departure{Job: j.ID, Answered: true})
		require.True(t, tx.Conclude(j.Run(), Result{Outcome: result}).Finished())
	})
}
