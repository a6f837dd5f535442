package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/rig"
)

func TestDoctorTakesServesSettingsAndFailsWithItsChecks(t *testing.T) {
	_, err := runRoot(t, "doctor")
	require.ErrorContains(t, err, "set --upstream")

	r := rig.Start(t, rig.Options{})
	for _, variable := range r.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	onHostOf(t, r, 0)
	require.Contains(t, mustRun(t, "doctor", "--url", r.URL(0)), `PROXMOX_URL: "`+r.URL(0)+`"`)

	blind := r.Sim.BlindToken()
	t.Setenv("PVEGATE_TOKEN", blind.ID+"="+blind.Secret)
	out, err := runRoot(t, "doctor", "--url", r.URL(0))
	require.EqualError(t, err, "1 check failed")
	require.Contains(t, out, "has no privilege")
}
