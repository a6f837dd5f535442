package core

import (
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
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
	policy Policy
	now    time.Time
	jobs   int
	// rewrite, if set, stands for another release, which rewrites each record that is committed.
	rewrite func(stored []byte) []byte
}

func newWorld() *world {
	w := &world{state: NewState(), policy: DefaultPolicy(), now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	w.policy.Clients = []Client{{Name: plain}, {Name: tidy, DeletesAfterError: true}, {Name: lateDelete, DeletesLate: true}}
	return w
}

func (w *world) view() View { return w.state.At(w.now, &w.policy) }

// commit applies a batch as another replica sees it, through the stored form, and returns its events.
func (w *world) commit(replica string, decide func(*Tx)) (events []Event) {
	tx := w.view().Begin(replica)
	decide(tx)
	for _, change := range tx.Finish("commit") {
		switch r := change.Record; {
		case r == nil:
			w.state.Set(change.Key, nil)
		case r.Report != nil:
			events = r.Report.Events
		default:
			stored := must(r.Encode())
			if w.rewrite != nil {
				stored = w.rewrite(stored)
			}
			w.state.Set(change.Key, must(Decode(change.Key, stored)))
		}
	}
	return events
}

// withoutLocks is a record as it is rewritten by a release that stores only a job's lanes.
func withoutLocks(stored []byte) []byte { return locksField.ReplaceAll(stored, nil) }

var locksField = regexp.MustCompile(`"locks":\[[^]]*\],`)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// do commits a decision, and starts the jobs that it lets start.
func (w *world) do(decide func(*Tx)) []Event {
	return w.commit("a", func(tx *Tx) {
		decide(tx)
		tx.Schedule(true)
	})
}

func (w *world) pass(d time.Duration) {
	w.now = w.now.Add(d)
	w.do((*Tx).Upkeep)
}

func (w *world) asker(caller string) Asker {
	return Asker{Caller: caller, Client: w.policy.Client(plain), Conn: "c", Asked: w.now}
}

func (w *world) check(vmid int, caller string) (verdict Verdict) {
	w.do(func(tx *Tx) { verdict = tx.Check(vmid, w.asker(caller), true) })
	return verdict
}

func (w *world) offer(s Search) (id int, err error) {
	w.do(func(tx *Tx) { id, err = tx.Offer(s) })
	return id, err
}

// request is a call with no locks yet.
func (w *world) request(caller string, vmid int) Job {
	w.jobs++
	id := fmt.Sprint("job", 999_999-w.jobs) // Real IDs are random, so they must not happen to sort by arrival.
	return Job{ID: id, Answer: Answer{IDToIssue: "issued-" + id}, Request: Request{
		Caller: caller, Client: plain, Node: "pve1", VMID: vmid, Class: Short, Digest: id, Login: caller, Sealed: []byte("sealed"),
	}}
}

// write is a call that changes a guest, and needs no storage.
func (w *world) write(caller string, vmid int, effect Effect) Job {
	j := w.request(caller, vmid)
	j.GuestType, j.Effect = "qemu", effect
	j.Take(NodeLock(j.Node), Shared)
	j.Take(GuestLock(vmid), Exclusive)
	return j
}

// copyTo is a repeatable call that copies a disk to a storage.
func (w *world) copyTo(caller string, vmid int, storage Lane) Job {
	j := w.write(caller, vmid, 0)
	j.Class, j.Repeatable = Bulk, true
	j.Take(StorageLock(storage), Shared)
	j.Take(CopyLock(storage), Shared)
	return j
}

func (w *world) apply(j Job) (job *Job, err error) {
	w.do(func(tx *Tx) { job, err = tx.Admit(Application{Job: j, Asked: w.now}) })
	if err == nil {
		job = w.view().Job(job.ID)
	}
	return job, err
}

func (w *world) create(caller string, vmid int) (*Job, error) {
	return w.apply(w.write(caller, vmid, Makes))
}

// runToEnd takes a started job through a task with that result.
func (w *world) runToEnd(t *testing.T, j *Job, result Result) {
	t.Helper()
	w.do(func(tx *Tx) {
		tx.Begun(j.Run(), "task-"+j.ID)
		tx.Leave(Departure{Job: j.ID, Answered: true})
		require.True(t, tx.Conclude(j.Run(), Outcome{Result: result}).Finished())
	})
}
