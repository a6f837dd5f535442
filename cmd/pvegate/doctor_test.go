package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func TestDoctorTakesServesSettingsAndFailsWithItsChecks(t *testing.T) {
	t.Setenv("PVEGATE_DATA_DIR", t.TempDir())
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

func TestDoctorAsksTheRunningPvegateForItsSettings(t *testing.T) {
	r := rig.Start(t, rig.Options{})
	onHostOf(t, r, 0)
	report := mustRun(t, "doctor")
	require.Regexp(t, `ok +upstream +`+r.Sim.URLs()[0]+` is node pve1`, report)
	require.Contains(t, report, `PROXMOX_URL: "`+r.URL(0)+`"`)
	require.NotContains(t, strings.Join(r.Settings().Variables(), " "), rig.Secret)
}

func TestDoctorsAnsibleSettingsCloneAGuest(t *testing.T) {
	testenv.Slow(t)
	ansible := testenv.Program(t, "ansible-playbook")
	r, dir := rig.Start(t, rig.Options{}), t.TempDir()
	onHostOf(t, r, 0)
	token := r.Sim.RootToken()
	t.Setenv("PVEGATE_TOKEN", token.ID+"="+token.Secret)
	pasted := regexp.MustCompile(`(?s)# Ansible[^\n]*(\n.*?)\n\n`).FindStringSubmatch(mustRun(t, "doctor") + "\n")[1]
	require.Contains(t, pasted, "\ntimeout: ")
	play := `- hosts: localhost
  gather_facts: false
  tasks:
    - community.general.proxmox_kvm:
        node: pve1
        clone: template
        vmid: 9000
        newid: 500` + strings.NewReplacer("\n", "\n        ", "SECRET", token.Secret).Replace(pasted) + "\n        name: pasted\n"
	require.NoError(t, os.WriteFile(filepath.Join(dir, "ca.pem"), r.CAPEM, 0o600))
	cmd := exec.Command(ansible, save(t, "play.yaml", play))
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "LC_ALL=C.UTF-8", "REQUESTS_CA_BUNDLE=" + dir + "/ca.pem"}
	said, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", said)
	require.Len(t, r.Sim.Created(), 1)
}
