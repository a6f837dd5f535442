package findings_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func (s *scene) addVM(vmid int, option string, agent pvesim.AgentState) {
	s.Sim.AddGuest(pvesim.Guest{VMID: vmid, Name: "talos-1", Running: true, Agent: agent})
	s.Sim.SetOption(vmid, "agent", option)
}

func TestASilentAgentIsToldFromOneThatIsSwitchedOff(t *testing.T) {
	for option, want := range map[string]string{
		"": "not enabled in the VM", "enabled=0,fstrim_cloned_disks=1": "not enabled in the VM", "1,type=virtio": "not running in the guest",
	} {
		s := start(t, soon, rig.Options{})
		s.addVM(300, option, pvesim.AgentNotRunning)
		capmox := s.Root(rig.Capmox)
		direct := capmox.At(s.Sim.URL()).Get(vm(300, "agent/get-osinfo"))
		ask := func() {
			reply := capmox.Get(vm(300, "agent/get-osinfo"))
			require.Equal(t, []any{direct.Status, direct.Reason, direct.Body}, []any{reply.Status, reply.Reason, reply.Body})
		}
		f := s.find(finding.AgentSilent, ask)
		require.Equal(t, `The guest agent of VM 300 "talos-1" is `+want, f.Title)
		require.Contains(t, f.Cure, "checks.skipQemuGuestAgent")

		s.Sim.SetOption(300, "agent", "1")
		s.Sim.SetAgent(300, pvesim.AgentWorking)
		s.cure(func() { _ = capmox.Get(vm(300, "agent/get-osinfo")) })
	}
}

func TestAFailingExecShowsTheErrorThatCapmoxHides(t *testing.T) {
	s := start(t, soon, rig.Options{})
	s.addVM(300, "1", pvesim.AgentExecFailing)
	capmox := s.Root(rig.Capmox)
	f := s.find(finding.ExecFailing, func() {
		require.True(t, capmox.Get(vm(300, "agent/get-osinfo")).OK())
		_ = exec(capmox, 300)
	})
	require.Contains(t, f.Cause, "Failed to execute child process")
	require.Contains(t, f.Cure, "checks.skipCloudInitStatus")
	require.Equal(t, http.StatusConflict, capmox.Do(http.MethodPost, "/pvegate/api/v1/findings/agent-exec-failing%2F300/dismiss", "").Status)

	s.Sim.SetAgent(300, pvesim.AgentWorking)
	s.cure(func() { _ = exec(capmox, 300) })
}

func TestReplicasShareAFindingLogItOnceAndAnyClearsIt(t *testing.T) {
	s := start(t, soon, rig.Options{Replicas: 3})
	s.addVM(300, "1", pvesim.AgentNotRunning)
	capmox := s.Root(rig.Capmox)
	askTwo := func() {
		_ = capmox.At(s.URL(0)).Get(vm(300, "agent/get-osinfo"))
		_ = capmox.At(s.URL(1)).Get(vm(300, "agent/get-osinfo"))
	}
	s.find(finding.AgentSilent, askTwo)
	s.repeat(askTwo, func() bool { return s.Sim.Count(pvesim.RouteConfig) >= 6 })
	require.Len(t, s.seenBy(capmox.At(s.URL(2))), 1)
	require.Equal(t, 1, s.timesLogged())
	require.Empty(t, s.seenBy(s.Caller(s.Sim.BlindToken(), "")))

	s.Sim.SetAgent(300, pvesim.AgentWorking)
	s.cure(func() { _ = capmox.At(s.URL(2)).Get(vm(300, "agent/get-osinfo")) })
}

func TestAMissingGuestComesWithItsFate(t *testing.T) {
	testenv.Slow(t)
	for want, lose := range map[string]func(*scene, rig.Caller){
		"root@pam!root destroyed it at": func(_ *scene, c rig.Caller) { c.Run(c.Clone(300, "")); c.Run(c.Destroy(300)) },
		"without going through pvegate": func(s *scene, c rig.Caller) { c.Run(c.Clone(300, "")); s.Sim.RemoveGuest(300) },
		`failed at .* with "disk full"`: func(s *scene, c rig.Caller) { s.Sim.FailNextTask("", "disk full"); c.Run(c.Clone(300, "")) },
		"on another node":               func(s *scene, _ rig.Caller) { s.Sim.AddGuest(pvesim.Guest{VMID: 300, Node: "pve2"}) },
		"no record":                     func(*scene, rig.Caller) {},
	} {
		s := start(t, soon, rig.Options{Sim: pvesim.Config{Nodes: []string{"pve1", "pve2"}}})
		capmox := s.Root(rig.Capmox)
		lose(s, s.Root(rig.Terraform))
		ask := func() { _ = capmox.Get(vm(300, "status/current")) }
		require.Regexp(t, want, s.find(finding.GuestMissing, ask).Cause)

		if _, elsewhere := s.Sim.Guest(300); elsewhere {
			s.Sim.RemoveGuest(300)
		}
		s.Sim.AddGuest(pvesim.Guest{VMID: 300})
		s.cure(ask)
	}
}

func TestAMissingGuestTellsAPoolTokenNothingOfOthers(t *testing.T) {
	s := start(t, soon, rig.Options{})
	root, token := s.Root(rig.Terraform), s.Sim.PoolToken("capi")
	s.Sim.Revoke(token.ID, "/")
	s.Sim.Revoke("capi@pve", "/")
	root.Run(root.Clone(300, ""))
	root.Run(root.Destroy(300))
	s.Sim.AddGuest(pvesim.Guest{VMID: 301})

	pool := s.Caller(token, rig.Capmox)
	f := s.find(finding.GuestMissing, func() {
		require.Equal(t, http.StatusForbidden, pool.Get(vm(301, "status/current")).Status, "merely forbidden, which is no finding")
		require.Equal(t, http.StatusForbidden, pool.Get(vm(300, "status/current")).Status)
	})
	require.Equal(t, 300, f.VMID)
	require.Contains(t, f.Cause, "root@pam!root destroyed it")
	require.NotContains(t, s.seenBy(pool)[0].Cause, "root@pam")
}

func TestAMachineClonedAfterAnErrorIsFoundUnconfigured(t *testing.T) {
	for name, stumble := range map[string]func(*scene, rig.Caller){
		"already exists": func(_ *scene, c rig.Caller) { _ = c.Clone(rig.Template, "&name=worker-1") },
		"busy": func(s *scene, c rig.Caller) {
			_ = c.Get("version")
			s.Sim.Inject(pvesim.RouteNextID, 1, pvesim.Fault{Status: 500, Reason: "busy"})
			_ = c.Get("cluster/nextid")
		},
	} {
		s := start(t, soon, rig.Options{})
		capmox := s.Root(rig.Capmox)
		stumble(s, capmox)
		s.Await("the error is noted", func(v core.View) bool { return len(slices.Collect(finding.All(v))) == 1 })
		require.Equal(t, "OK", capmox.Run(capmox.Clone(300, "&name=worker-1")))
		f := s.find(finding.Unconfigured, nothing)
		require.Contains(t, f.Title, `300 "worker-1"`)
		require.Contains(t, f.Cause, name)

		require.Equal(t, "OK", capmox.Run(capmox.Destroy(300)))
		s.cure(nothing)
	}
}

func TestAMachineConfiguredThroughAnotherReplicaIsNotSuspected(t *testing.T) {
	s := start(t, time.Hour, rig.Options{Replicas: 3})
	capmox, id := s.Root(rig.Capmox), finding.GuestID(finding.Unconfigured, 300)
	_ = capmox.Clone(rig.Template, "&name=worker-1")
	s.Await("the error is noted", func(v core.View) bool { return len(slices.Collect(finding.All(v))) == 1 })
	capmox.Run(capmox.At(s.URL(1)).Clone(300, "&name=worker-1"))
	s.Await("the clone is suspected", func(v core.View) bool { return finding.Get(v, id) != nil && !finding.Get(v, id).Due.IsZero() })
	require.Empty(t, s.seenBy(capmox.At(s.URL(2))))
	_ = capmox.At(s.URL(2)).Do(http.MethodPost, vm(300, "status/start"), "")
	s.Await("the suspicion is lifted", func(v core.View) bool {
		return finding.Get(v, id) == nil && finding.Get(v, finding.GuestID(finding.NeverStarted, 300)) == nil
	})
}
