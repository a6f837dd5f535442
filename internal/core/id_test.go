package core

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// started admits a job that needs no storage, and returns it as it runs.
func (w *world) started(t *testing.T, j Job) *Job {
	t.Helper()
	must(w.apply(j))
	w.do(func(tx *Tx) { tx.Schedule(true) })
	require.Equal(t, Sending, w.view().Job(j.ID).State)
	return w.view().Job(j.ID)
}

func TestAnIDOwnsItsVolumeUntilAGuestIsReallyMade(t *testing.T) {
	w := newWorld()
	w.do(func(tx *Tx) {
		tx.keepVolume(Holder{Lock: IDLock(500), Reason: OwnsVolume, Caller: "alice"}, "tank:vm-500-disk-0")
	})
	w.runToEnd(t, w.started(t, w.write("bob", 500, Makes)), Errored)
	require.NotNil(t, w.view().OnID(500, OwnsVolume))
	w.runToEnd(t, w.started(t, w.write("bob", 500, Makes)), Succeeded)
	require.Nil(t, w.view().OnID(500, OwnsVolume))
}

func TestALostClaimDoesNotShortenAGuard(t *testing.T) {
	w := newWorld()
	w.do(func(tx *Tx) {
		tx.guard(Holder{Lock: IDLock(500), Reason: Remembers, Caller: "alice", Detail: tidy}, time.Hour)
		tx.guardWinner(&Job{Request: Request{VMID: 500, Caller: "alice", Client: tidy}}, "bob")
	})
	w.pass(30 * time.Minute)
	require.Error(t, w.view().CheckGuard(500, "alice", tidy, ""))
}

func TestARemovalDoesNotJoinThatOfTheIDsEarlierGuest(t *testing.T) {
	w := newWorld()
	first, second := w.write("alice", 500, Removes), w.write("alice", 500, Removes)
	second.Digest = first.Digest
	w.started(t, first)
	must(w.create("bob", 500))
	require.Equal(t, second.ID, must(w.apply(second)).ID)
}

func TestAnOwnerCanLetGoJustAsItsRemovalEnds(t *testing.T) {
	w := newWorld()
	removal := w.started(t, w.write("alice", 500, Removes))
	require.Equal(t, Taken, w.check(500, "alice"))
	w.runToEnd(t, removal, Succeeded)
	require.True(t, w.view().LettingGo(500, "alice"))
}

// Proxmox calls the ID free. Before that answer is acted on, another request makes the guest, and its owner asks to destroy it.
func TestAnOldAnswerDoesNotWinTheIDOfAGuestThatIsOnItsWayOut(t *testing.T) {
	for name, removalComesFirst := range map[string]bool{"asked for while it is made": true, "asked for once it is made": false} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			claim := func(asked time.Time) (err error) {
				w.do(func(tx *Tx) { _, err = tx.Admit(Application{Job: w.write("bob", 500, Makes), Asked: asked}) })
				return err
			}
			asked, making, removal := w.now, w.started(t, w.write("alice", 500, Makes)), w.write("alice", 500, Removes)
			if removalComesFirst {
				must(w.apply(removal))
			}
			w.pass(3 * time.Second)
			w.runToEnd(t, making, Succeeded)
			running := w.started(t, removal)
			require.ErrorAs(t, claim(asked), new(ConflictError))
			w.runToEnd(t, running, Succeeded)
			require.NoError(t, claim(asked), "the guest is gone, so the answer is true again")
		})
	}
}
