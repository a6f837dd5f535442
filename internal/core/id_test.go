package core

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/core/job"
)

// started admits a job that needs no storage, and returns it as it runs.
func (w *world) started(t *testing.T, j job.Job) *job.Job {
	t.Helper()
	must(w.apply(j))
	w.do(func(tx *Tx) { tx.Schedule(true) })
	require.Equal(t, job.Sending, w.view().Job(j.ID).State)
	return w.view().Job(j.ID)
}

func TestAnIDOwnsItsVolumeUntilAGuestIsReallyMade(t *testing.T) {
	w := newWorld()
	w.do(func(tx *Tx) {
		tx.IDs().KeepVolume(500, "alice", "", "tank:vm-500-disk-0")
	})
	w.runToEnd(t, w.started(t, w.write("bob", 500, job.Makes)), job.FailedInProxmox)
	require.NotNil(t, w.view().IDs().OnID(500, ids.OwnsVolume))
	w.runToEnd(t, w.started(t, w.write("bob", 500, job.Makes)), job.Succeeded)
	require.Nil(t, w.view().IDs().OnID(500, ids.OwnsVolume))
}

func TestALostClaimDoesNotShortenAGuard(t *testing.T) {
	w := newWorld()
	loser := job.Job{Asked: job.Request{VMID: 500, Caller: "alice", Client: tidy, Origin: tidy}}
	w.do(func(tx *Tx) {
		wedged := loser
		wedged.Reply.TaskID = "issued"
		require.Error(t, tx.IDs().Bypassed(&wedged)) // This guard lasts a day, and the next a minute.
		require.Error(t, tx.IDs().Bypassed(&loser))
	})
	w.pass(30 * time.Minute)
	require.Error(t, w.view().IDs().CheckGuard(500, "alice", tidy, ""))
}

func TestARemovalDoesNotJoinThatOfTheIDsEarlierGuest(t *testing.T) {
	w := newWorld()
	first, second := w.write("alice", 500, job.Removes), w.write("alice", 500, job.Removes)
	second.Asked.Digest = first.Asked.Digest
	w.started(t, first)
	must(w.create("bob", 500))
	require.Equal(t, second.ID, must(w.apply(second)).ID)
}

func TestAnOwnerCanLetGoJustAsItsRemovalEnds(t *testing.T) {
	w := newWorld()
	removal := w.started(t, w.write("alice", 500, job.Removes))
	require.Equal(t, ids.Taken, w.check(500, "alice"))
	w.runToEnd(t, removal, job.Succeeded)
	require.True(t, w.view().IDs().LettingGo(500, "alice"))
}

// Proxmox calls the ID free. Before that answer is acted on, another request makes the guest, and its owner asks to destroy it.
func TestAnOldAnswerDoesNotWinTheIDOfAGuestThatIsOnItsWayOut(t *testing.T) {
	for name, removalComesFirst := range map[string]bool{"asked for while it is made": true, "asked for once it is made": false} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			claim := func(asked time.Time) (err error) {
				w.do(func(tx *Tx) { _, err = tx.Admit(Application{Job: w.write("bob", 500, job.Makes), Asked: asked}) })
				return err
			}
			asked, making, removal := w.now, w.started(t, w.write("alice", 500, job.Makes)), w.write("alice", 500, job.Removes)
			if removalComesFirst {
				must(w.apply(removal))
			}
			w.pass(3 * time.Second)
			w.runToEnd(t, making, job.Succeeded)
			running := w.started(t, removal)
			require.ErrorAs(t, claim(asked), new(ids.ConflictError))
			w.runToEnd(t, running, job.Succeeded)
			require.NoError(t, claim(asked), "the guest is gone, so the answer is true again")
		})
	}
}
