package conformance

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

const (
	simTemplate = 9000
	simStorage  = "local-lvm"
	// The neighbours are guests on either side of the range, with the name that the test gives its own.
	neighbourBelow, neighbourAbove = 6999, 7020
)

// simulate starts a cluster, and returns the variables that describe it. Its storage is slow
// beside the lock's timeout, so that ten clones at once are too many.
func simulate(t *testing.T, config pvesim.Config) (*pvesim.Sim, map[string]string) {
	t.Helper()
	config.Nodes, config.Timings = []string{"pve1", "pve2"}, pvesim.Fast()
	config.Timings.Allocate, config.Timings.StorageLockTimeout = 40*time.Millisecond, 300*time.Millisecond
	config.Timings.Power = 30 * time.Millisecond
	sim, err := pvesim.Start(config)
	require.NoError(t, err)
	t.Cleanup(sim.Close)

	sim.AddTemplate("pve1", simTemplate, simStorage)
	for _, id := range []int{neighbourBelow, neighbourAbove} {
		sim.AddGuest(pvesim.Guest{VMID: id, Name: guestName, Config: map[string]string{"scsi0": simStorage + ":1"}})
	}
	// These are the roles that the manual asks for.
	token := sim.AddToken("conformance@pve!test", false)
	for _, role := range []string{"PVEVMAdmin", "PVEDatastoreAdmin", "PVESDNUser"} {
		sim.Grant("conformance@pve", "/", role, true)
	}
	ca := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(ca, sim.CAPEM(), 0o600))
	return sim, map[string]string{
		"URL": sim.URL(), "CA": ca, "TOKEN": token.ID + "=" + token.Secret, "TEMPLATE": "9000", "IDS": "7000-7019", "OTHER_NODE": "pve2",
	}
}

// requireUntouched checks that the cluster has what simulate gave it, and nothing else.
func requireUntouched(t *testing.T, sim *pvesim.Sim) {
	t.Helper()
	var guests, owners []int
	for _, g := range sim.Guests() {
		guests = append(guests, g.VMID)
	}
	for _, v := range sim.Volumes() {
		owners = append(owners, v.VMID)
	}
	for _, task := range sim.Tasks() {
		require.False(t, task.Running, "%+v", task)
	}
	want := []int{neighbourBelow, neighbourAbove, simTemplate}
	require.ElementsMatch(t, want, guests)
	require.ElementsMatch(t, want, owners)
}
