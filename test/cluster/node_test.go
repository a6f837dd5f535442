package cluster

import (
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

const missing = "does not exist|unable to find configuration file"

// migrateBehindItsBack begins to migrate the guest to pve2 without pvegate. finish lets that end.
func (s *scene) migrateBehindItsBack(path func(node, rest string) string) (finish func()) {
	release := s.Sim.HoldWork("")
	task := s.direct.Data(s.direct.Do(http.MethodPost, path("pve1", "/migrate"), "target=pve2"))
	s.AwaitSim("it migrates", func() bool { return s.guest().Config["lock"] == "migrate" })
	s.impatientLocks()
	return func() {
		release()
		require.Equal(s.t, ok, s.direct.Wait(task))
	}
}

func TestAWaitingCallFollowsItsGuest(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		config             settings
		method, path, form string
		shows              func(pvesim.Guest) bool
	}{
		"a start":             {vmOn("local"), http.MethodPost, "/status/start", "", func(g pvesim.Guest) bool { return g.Running }},
		"a setting":           {vmOn("local"), http.MethodPut, "/config", "memory=64", func(g pvesim.Guest) bool { return g.Config["memory"] == "64" }},
		"a new disk":          {vmOn("local"), http.MethodPost, "/config", "scsi1=local-lvm:1", func(g pvesim.Guest) bool { return g.Config["scsi1"] != "" }},
		"a snapshot":          {vmOn("ceph"), http.MethodPost, "/snapshot", "snapname=one", func(g pvesim.Guest) bool { return len(g.Snapshots) == 1 }},
		"a container's start": {settings{"rootfs": "local:1"}, http.MethodPost, "/status/start", "", func(g pvesim.Guest) bool { return g.Running }},
	} {
		t.Run(name+", behind a job", func(t *testing.T) {
			s := start(t)
			path, release := s.add(c.config), s.Sim.HoldWork("")
			migrating := s.gate.Data(s.gate.Do(http.MethodPost, path("pve1", "/migrate"), "target=pve2"))
			done := later(s.gate, c.method, path("pve1", c.path), c.form)
			s.Await("it waits", func(v core.View) bool { return v.Unfinished() == 2 })
			release()
			require.Equal(t, []string{ok, ok, "pve2"}, []string{s.gate.Wait(migrating), <-done, s.guest().Node})
			require.True(t, c.shows(s.guest()))
		})
		t.Run(name+", behind a migration that bypassed pvegate", func(t *testing.T) {
			s := start(t)
			path := s.add(c.config)
			finish := s.migrateBehindItsBack(path)
			require.Regexp(t, "locked|can't lock", run(s.direct, c.method, path("pve1", c.path), c.form))
			done := later(s.gate, c.method, path("pve1", c.path), c.form)
			s.waitsFor()
			finish()
			require.Equal(t, ok, <-done)
			require.True(t, c.shows(s.guest()))
		})
	}
}

func TestACallOnTheTargetOfAnotherCallersQueuedMigrationWaitsForIt(t *testing.T) {
	s := start(t)
	s.Sim.AddGuest(pvesim.Guest{VMID: guest, Running: true, Config: settings{"scsi0": "local:1"}})
	_, release := s.queueBehindAClone(http.MethodPost, vm("pve1", "/migrate"), "target=pve2&online=1&with-local-disks=1")
	other := s.Caller(s.Sim.AddToken("root@pam!other", false), rig.Capmox)
	shuttingDown := other.Data(other.Do(http.MethodPost, vm("pve2", "/status/shutdown"), ""))
	release()
	require.Equal(t, ok, other.Wait(shuttingDown))
	require.False(t, s.guest().Running)
}

// queueBehindAClone makes a call that needs the storage "local" wait, until release is called.
func (s *scene) queueBehindAClone(method, path, form string) (task string, release func()) {
	release, c := s.Sim.HoldAllocations("local"), s.Root(rig.Capmox)
	require.True(s.t, c.Clone(199, "&storage=local").OK())
	return c.Data(c.Do(method, path, form)), release
}

func TestAWaitingCallDoesNotFollowItsIDToAnotherGuest(t *testing.T) {
	s := start(t)
	s.add(settings{"scsi0": "ceph:1"})
	task, release := s.queueBehindAClone(http.MethodPost, vm("pve1", "/config"), "scsi1=local:1")
	s.Sim.RemoveGuest(guest)
	s.Sim.AddGuest(pvesim.Guest{VMID: guest, Node: "pve2", Config: settings{"smbios1": "uuid=0e7c5d0c-58b1-4c0e-8f55-000000000500"}})
	release()
	require.Regexp(t, missing, s.gate.Wait(task))
	require.NotContains(t, s.guest().Config, "scsi1")
}

func TestAWaitingDestroyDoesNotFollowItsGuest(t *testing.T) {
	s := start(t)
	finish := s.migrateBehindItsBack(s.add(vmOn("ceph")))
	destroyed := later(s.Root(rig.Capmox), http.MethodDelete, vm("pve1", ""), "")
	s.Await("it waits", func(v core.View) bool { return v.Unfinished() == 1 })
	finish()
	require.Regexp(t, missing, <-destroyed)
	require.Equal(t, "pve2", s.guest().Node)
	require.Contains(t, s.finding(finding.GuestMissing), "is on node pve2")
}

func TestACallOnTheWrongNodeGetsProxmoxsRefusal(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ method, path, form string }{
		"a read":              {http.MethodGet, vm("pve2", "/config"), ""},
		"a destroy":           {http.MethodDelete, vm("pve2", ""), ""},
		"a start":             {http.MethodPost, vm("pve2", "/status/start"), ""},
		"a shutdown":          {http.MethodPost, vm("pve2", "/status/shutdown"), ""},
		"a setting":           {http.MethodPut, vm("pve2", "/config"), "memory=64"},
		"a new disk":          {http.MethodPost, vm("pve2", "/config"), "scsi1=local:1"},
		"a snapshot":          {http.MethodPost, vm("pve2", "/snapshot"), "snapname=one"},
		"a resize":            {http.MethodPut, vm("pve2", "/resize"), "disk=scsi0&size=2G"},
		"a migration":         {http.MethodPost, vm("pve2", "/migrate"), "target=pve3"},
		"a conversion":        {http.MethodPost, vm("pve2", "/template"), ""},
		"a container's start": {http.MethodPost, ct("pve2", "/status/start"), ""},
		"a container's stop":  {http.MethodPost, ct("pve2", "/status/stop"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			s.add(map[bool]settings{false: vmOn("ceph"), true: {"rootfs": "ceph:1"}}[strings.Contains(c.path, "lxc")])
			before, direct := s.guest(), run(s.direct, c.method, c.path, c.form)
			require.Regexp(t, missing+"|not running", direct)
			require.Equal(t, direct, run(s.gate, c.method, c.path, c.form))
			require.Equal(t, before, s.guest())
			if c.method != http.MethodGet {
				require.Contains(t, s.finding(finding.GuestMissing), "is on node pve1")
			}
		})
	}
}

// Proxmox says "not running" there, as it does when a stop has passed the container's queued start, which is a success.
func TestAContainersStopOnTheWrongNodeIsNoSuccess(t *testing.T) {
	t.Parallel()
	for name, privileges := range map[string][]string{"its caller may read it": {"VM.PowerMgmt", "VM.Audit"}, "its caller may not": {"VM.PowerMgmt"}} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			c := s.narrow(rig.Capmox, privileges...)
			s.Sim.AddGuest(pvesim.Guest{VMID: guest, Container: true, Running: true, Pool: "ci", Config: settings{"rootfs": "local:1"}})
			release := s.Sim.HoldWork("vzshutdown")
			require.True(t, c.Do(http.MethodPost, ct("pve1", "/status/shutdown"), "").OK())
			starting := c.Data(c.Do(http.MethodPost, ct("pve1", "/status/start"), ""))
			require.Equal(t, "CT 500 not running", run(c, http.MethodPost, ct("pve2", "/status/stop"), ""))
			release()
			require.Equal(t, ok, c.Wait(starting))
		})
	}
}

// under returns the path of a task that runs on pve1, under another node.
func under(node, task string) string {
	return strings.Replace(rig.TaskPath(task), "nodes/pve1/", "nodes/"+node+"/", 1)
}

func TestAnUploadsTaskIsFoundUnderTheNodeThatItWasFor(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Sim: pvesim.Config{Nodes: []string{"pve1", "pve2"}}, OneUpstream: true})
	c := r.Root(rig.Terraform)
	reply, err := c.TryUpload(r.Ctx, "pve2", "local", "a.iso", "content")
	require.NoError(t, err)
	task := c.Data(reply)
	require.Equal(t, ok, c.Wait(task))
	require.Contains(t, c.At(r.Sim.URL()).Get(under("pve2", task)+"/status").Explain(), "no such task")
	require.Contains(t, string(c.Get(under("pve2", task)+"/status").Body), `"exitstatus":"OK"`)
	require.Contains(t, string(c.Get(under("pve2", task)+"/log").Body), "TASK OK")
}

func TestATaskThatPvegateDoesNotKnowIsAskedForOnItsOwnNode(t *testing.T) {
	s := start(t)
	s.add(vmOn("ceph"))
	task := s.direct.Data(s.direct.Do(http.MethodPost, vm("pve1", "/status/start"), ""))
	require.Equal(t, ok, s.direct.Wait(task))
	require.Contains(t, s.direct.Get(under("pve2", task)+"/status").Explain(), "no such task")
	for _, what := range []string{"/status", "/log"} {
		require.JSONEq(t, string(s.direct.Get(under("pve1", task)+what).Body), string(s.gate.Get(under("pve2", task)+what).Body))
	}

	// A node that has been renamed keeps its old tasks, whose IDs have the old name.
	renamed := strings.Replace(rig.TaskPath(task), "UPID:pve1:", "UPID:pve9:", 1) + "/status"
	require.Equal(t, s.direct.Get(renamed).Error(), s.gate.Get(renamed).Error())
}

func TestAResizeIsRepeatedWhileANewGuestsNodeCannotSeeItsVolume(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		template   settings
		path, disk string
	}{"a VM": {vmOn("nas"), vm("pve2", "/resize"), "scsi0"}, "a container": {settings{"rootfs": "nas:1"}, ct("pve2", "/resize"), "rootfs"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bothWays(t, func(s *scene, caller rig.Caller, direct bool) {
				s.template(maps.Clone(c.template))
				require.Equal(s.t, ok, outcome(caller, s.clone(caller, "pve1", "full=1&target=pve2")))
				s.Sim.HideVolumeFromResizes(1)
				require.Regexp(s.t, map[bool]string{true: missing, false: ok}[direct], run(caller, http.MethodPut, c.path, "size=%2B1G&disk="+c.disk))
				require.Contains(s.t, s.guest().Config[c.disk], map[bool]string{true: "size=1G", false: "size=2G"}[direct])
			})
		})
	}
}

func TestAResizeOfAVolumeThatIsReallyMissingIsNotRepeated(t *testing.T) {
	s := start(t)
	s.add(vmOn("nas"))
	s.Sim.HideVolumeFromResizes(1)
	require.Regexp(t, missing, run(s.gate, http.MethodPut, vm("pve1", "/resize"), "size=2G&disk=scsi0"))
}
