package core

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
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
		w.policy.Clients = []limits.Client{{Name: plain, Adopts: true}}
		winner, loser := w.write("root", 500, job.Makes), w.write("root", 500, job.Makes)
		winner.Asked.Origin, winner.Asked.Name, loser.Asked.Origin, loser.Asked.Name = "here", "a", c.origin, c.name
		w.runToEnd(t, must(w.apply(winner)), job.Succeeded)
		w.do(func(tx *Tx) { tx.IDs().TurnedAway(&loser) })
		require.Equal(t, c.kept, w.view().IDs().Misremembers(500, "root", plain, c.origin), name)
		require.Empty(t, w.view().IDs().KeptFrom("root", plain, "here"), "the winner keeps its guest")
	}
}

func TestAnotherControllersGuestDoesNotFreeAMachineFromItsGuard(t *testing.T) {
	w := newWorld()
	w.policy.Clients = []limits.Client{{Name: plain, Adopts: true}}
	loser, later := w.write("root", 500, job.Makes), w.write("root", 500, job.Makes)
	loser.Asked.Origin, later.Asked.Origin = "here", "there"
	w.do(func(tx *Tx) { tx.IDs().TurnedAway(&loser) })
	w.runToEnd(t, must(w.apply(later)), job.Succeeded)
	require.Error(t, w.view().IDs().CheckGuard(500, "root", plain, "here"))
	require.NoError(t, w.view().IDs().CheckGuard(500, "root", plain, "there"))
}
