package core

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAPeerIsOneThatHasShownItselfSinceTheRollCall(t *testing.T) {
	w := newWorld()
	step := func(replica string, decide func(*Tx)) bool {
		w.now = w.now.Add(time.Second)
		w.commit(replica, decide)
		return w.view().HasPeer("a")
	}
	answer := func(helps bool) func(*Tx) { return func(tx *Tx) { tx.AnswerRoll(Presence{Helps: helps}) } }
	require.False(t, step("a", answer(true)))
	require.True(t, step("b", answer(true)))
	require.False(t, step("a", (*Tx).CallRoll))
	require.False(t, step("b", answer(false)))
}
