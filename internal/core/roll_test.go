package core

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/job"
)

func TestAPeerIsOneThatHasShownItselfSinceTheRollCall(t *testing.T) {
	w := newWorld()
	step := func(replica string, decide func(*Tx)) bool {
		w.now = w.now.Add(time.Second)
		w.commit(replica, decide)
		return w.view().HasPeer("a")
	}
	answer := func(helps bool) func(*Tx) { return func(tx *Tx) { tx.AnswerRoll(Presence{Helps: helps}) } }
	work := func(tx *Tx) {
		tx.save(job.Job{ID: tx.Replica, State: job.Running, Attempts: job.Attempts{LatestAttempt: job.Attempt{Owner: tx.Replica}}})
		tx.flag(leaseKey(tx.Replica), tx.Policy.Lease)
	}
	require.False(t, step("a", answer(true)))
	require.True(t, step("b", answer(true)))
	require.False(t, step("a", (*Tx).CallRoll))
	require.False(t, step("b", answer(false)))
	require.False(t, step("b", work), "it is stopping too")

	require.True(t, step("released", work))
	require.False(t, step("a", (*Tx).CallRoll), "it may have died since it renewed its lease")
	require.True(t, w.view().MayHavePeer("a"))
	require.True(t, step("released", work))
}
