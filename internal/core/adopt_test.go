package core

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAMachineThatLosesItsIDToAnotherOfItsKind(t *testing.T) {
	for name, c := range map[string]struct {
		origin, name string
		kept         bool
	}{
		"of another controller": {"there", "b", true},
		"of its own controller": {"here", "b", false},
		"to itself, once moved": {"there", "a", false},
	} {
		w := newWorld()
		w.policy.Clients = []Client{{Name: plain, Adopts: true}}
		winner, loser := w.write("root", 500, Makes), w.write("root", 500, Makes)
		winner.Origin, winner.Name, loser.Origin, loser.Name = "here", "a", c.origin, c.name
		w.runToEnd(t, must(w.apply(winner)), Succeeded)
		w.do(func(tx *Tx) { tx.TurnedAway(&loser) })
		require.Equal(t, c.kept, w.view().Misremembers(500, "root", plain, c.origin), name)
		require.Empty(t, w.view().KeptFrom("root", plain, "here"), "the winner keeps its guest")
	}
}

func TestAnotherControllersGuestDoesNotFreeAMachineFromItsGuard(t *testing.T) {
	w := newWorld()
	w.policy.Clients = []Client{{Name: plain, Adopts: true}}
	loser, later := w.write("root", 500, Makes), w.write("root", 500, Makes)
	loser.Origin, later.Origin = "here", "there"
	w.do(func(tx *Tx) { tx.TurnedAway(&loser) })
	w.runToEnd(t, must(w.apply(later)), Succeeded)
	require.Error(t, w.view().CheckGuard(500, "root", plain, "here"))
	require.NoError(t, w.view().CheckGuard(500, "root", plain, "there"))
}
