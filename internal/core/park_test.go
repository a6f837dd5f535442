package core

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/core/locks"
)

// queued admits a job behind a node that is down, and gives it a task ID.
func (w *world) queued(j job.Job) string {
	w.do(func(tx *Tx) {
		tx.Locks().Obstruct(locks.Obstacle{Lock: job.NodeLock(j.Node()), Reason: locks.NodeDown}, 0)
	})
	must(w.apply(j))
	w.do(func(tx *Tx) {
		tx.Issue(j.ID, (*job.Job).LaneNames)
		tx.Leave(Departure{Job: j.ID, Answered: true})
	})
	return j.ID
}

func TestOnlyALongStopParksJobs(t *testing.T) {
	w := newWorld()
	id := w.queued(w.write("alice", 500, job.Makes))
	for _, stop := range []time.Duration{0, 4 * time.Minute, 4 * time.Minute, 4 * time.Minute} {
		w.now = w.now.Add(stop)
		w.do((*Tx).NoteAlive)
		require.False(t, w.view().Job(id).Control.Parked)
	}
	w.now = w.now.Add(6 * time.Minute)
	w.do(func(tx *Tx) {
		tx.NoteAlive()
		tx.Locks().Lift(&locks.Obstacle{Lock: job.NodeLock("pve1"), Reason: locks.NodeDown})
	})
	require.Equal(t, job.Queued, w.view().Job(id).State)
	w.do(func(tx *Tx) { require.True(t, tx.Unpark(id, "asked")) })
	require.Equal(t, job.Sending, w.view().Job(id).State)
}

// restored leaves the jobs so far parked, with nothing else in their way.
func (w *world) restored() {
	w.do(func(tx *Tx) {
		tx.Restored()
		tx.Locks().Lift(&locks.Obstacle{Lock: job.NodeLock("pve1"), Reason: locks.NodeDown})
	})
}

func TestANewCallDropsTheParkedOnesOnItsGuest(t *testing.T) {
	for name, c := range map[string]struct {
		parked, next job.Effect
		caller       string
	}{
		"a restore is not done again":    {job.Replaces, "", "alice"},
		"its owner destroys the guest":   {job.Makes, job.Removes, "alice"},
		"its owner asks again":           {job.Makes, job.Makes, "alice"},
		"a destroy is no longer wanted":  {job.Removes, "", "alice"},
		"someone else changes the guest": {"", "", "bob"},
	} {
		w := newWorld()
		parked, next := w.write("alice", 500, c.parked), w.write(c.caller, 500, c.next)
		if c.parked == job.Makes && c.next == job.Makes {
			next.Asked.Digest = parked.Asked.Digest
		}
		w.queued(parked)
		w.restored()
		require.Equal(t, job.Sending, must(w.apply(next)).State, name)
		require.Equal(t, job.Failed, w.view().Job(parked.ID).State, name)
	}
}

func TestParkedJobsKeepTheirIDsAndNothingElse(t *testing.T) {
	w := newWorld()
	w.policy.Callers = map[string]limits.Team{"alice": {Name: "alice", MaxQueued: 1}}
	cloneOf := func(source, vmid int) job.Job {
		j := w.copyTo("alice", vmid, sharedLane)
		j.Asked.Effect, j.Asked.Source = job.Makes, source
		j.Take(job.GuestLock(source), job.Shared)
		return j
	}
	vmids := []string{w.queued(cloneOf(9000, 500)), w.queued(w.write("alice", 500, "")), w.queued(w.write("alice", 9001, ""))}
	w.restored()
	_, err := w.create("bob", 500)
	require.ErrorAs(t, err, new(ids.ConflictError))
	require.Equal(t, job.Sending, must(w.apply(w.write("bob", 9000, ""))).State, "a write to a parked clone's source")
	require.Equal(t, job.Sending, must(w.apply(cloneOf(9001, 501))).State, "a clone of a guest with a parked write, beyond max-queued")
	for _, id := range vmids {
		require.True(t, w.view().Job(id).StandsStill())
	}

	w.do(func(tx *Tx) { tx.Unpark(vmids[1], "asked") })
	require.False(t, w.view().Job(vmids[0]).Control.Parked, "the job that was asked about needs its guest")
	require.True(t, w.view().Job(vmids[2]).Control.Parked)
}

func TestALongStopIsSeenThoughUpkeepComesFirst(t *testing.T) {
	w := newWorld()
	id := w.queued(w.write("alice", 500, job.Makes))
	w.do((*Tx).NoteAlive)
	w.policy.NodeDown = time.Hour
	w.pass(6 * time.Minute)
	w.do((*Tx).NoteAlive)
	require.True(t, w.view().Job(id).Control.Parked)
}

func TestAListReadThatAnotherJobExplainsAsksForNoParkedOne(t *testing.T) {
	w := newWorld()
	w.queued(w.write("alice", 500, job.Makes))
	w.restored()
	require.Len(t, w.view().AwaitedInList("alice", plain, "pve1"), 1)
	require.Empty(t, w.view().AwaitedInList("alice", plain, "pve2"))

	w.runToEnd(t, must(w.create("alice", 501)), job.Succeeded)
	require.Empty(t, w.view().AwaitedInList("alice", plain, "pve1"))
	w.pass(readWithin)
	require.Len(t, w.view().AwaitedInList("alice", plain, "pve1"), 1)
}
