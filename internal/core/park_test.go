package core

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// queued admits a job behind a node that is down, and gives it a task ID.
func (w *world) queued(j Job) string {
	w.do(func(tx *Tx) { tx.hold(Holder{Lock: NodeLock(j.Node), Reason: NodeDown}, 0) })
	must(w.apply(j))
	w.do(func(tx *Tx) { tx.Issue(j.ID) })
	return j.ID
}

func TestOnlyALongStopParksJobs(t *testing.T) {
	w := newWorld()
	id := w.queued(w.write("alice", 500, Makes))
	for _, stop := range []time.Duration{0, 4 * time.Minute, 4 * time.Minute, 4 * time.Minute} {
		w.now = w.now.Add(stop)
		w.do((*Tx).NoteAlive)
		require.False(t, w.view().Job(id).Parked)
	}
	w.now = w.now.Add(6 * time.Minute)
	w.do(func(tx *Tx) {
		tx.NoteAlive()
		tx.Lift(&Holder{Lock: NodeLock("pve1"), Reason: NodeDown})
	})
	require.Equal(t, Queued, w.view().Job(id).State)
	w.do(func(tx *Tx) { require.True(t, tx.Unpark(id, "asked")) })
	require.Equal(t, Sending, w.view().Job(id).State)
}

func TestANewCallNeverWaitsBehindAParkedOne(t *testing.T) {
	for name, c := range map[string]struct {
		parked, next Effect
		caller       string
		goesAhead    bool
	}{
		"its owner builds on it":         {Makes, 0, "alice", true},
		"its owner destroys the guest":   {Makes, Removes, "alice", false},
		"its owner makes another":        {Makes, Makes, "alice", false},
		"a destroy is no longer wanted":  {Removes, 0, "alice", false},
		"someone else changes the guest": {0, 0, "bob", false},
	} {
		w := newWorld()
		id := w.queued(w.write("alice", 500, c.parked))
		w.do((*Tx).Restored)
		must(w.apply(w.write(c.caller, 500, c.next)))
		j := w.view().Job(id)
		require.False(t, j.Parked, name)
		require.Equal(t, !c.goesAhead, j.Cause == ByCancel, name)
	}

	w := newWorld()
	clone := w.write("alice", 500, Makes)
	clone.Source = 9000
	clone.Take(GuestLock(9000), false)
	w.queued(clone)
	w.do(func(tx *Tx) {
		tx.Restored()
		tx.Lift(&Holder{Lock: NodeLock("pve1"), Reason: NodeDown})
	})
	_, err := w.create("bob", 500)
	require.ErrorAs(t, err, new(ConflictError), "a parked job keeps its ID")
	require.Equal(t, Sending, must(w.apply(w.write("bob", 9000, 0))).State, "but not its source")
}
