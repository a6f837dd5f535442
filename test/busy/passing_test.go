package busy

import (
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

// A place in a queue is not a lock: one caller's queue does not keep another caller from a guest.

// batch queues clones behind a held allocation.
func (s *scene) batch(c client, n int) (release func()) {
	release = s.allocating(c, "local-lvm")
	for i := range n {
		s.task(c, clone(600+i, "&storage=local-lvm"))
	}
	return release
}

func TestAHarmlessCallPassesAnotherCallersQueuedJob(t *testing.T) {
	t.Parallel()
	for name, w := range map[string]struct{ queued, passing call }{
		"a shutdown, a clone":  {post(runningVM+"/clone", "newid=500"), post(runningVM+"/status/shutdown", "")},
		"a start, a move":      {post(stoppedVM+"/move_disk", "disk=scsi0&storage=local-lvm&format=raw"), post(stoppedVM+"/status/start", "")},
		"a setting, a resize":  {put(stoppedVM+"/resize", "disk=scsi0&size=2G"), put(stoppedVM+"/config", "cores=2")},
		"a clone, a new disk":  {post(stoppedVM+"/config", "scsi1=local-lvm:1"), post(stoppedVM+"/clone", "newid=500&storage=shared")},
		"a backup, a new disk": {post(stoppedVM+"/config", "scsi1=local-lvm:1"), post("vzdump", "vmid=200")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, rig.Options{})
			ann := s.stranger("ann", ansible, "Administrator")
			release := s.batch(ann, 2)
			queued := s.task(ann, w.queued)
			require.Equal(t, ok, s.client(terraform).run(w.passing))
			release()
			require.NotContains(t, ann.wait(queued), "pvegate")
		})
	}
}

func TestAJobThatAnotherCallerWaitsForMovesToTheFront(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{YAML: "copies: {local-lvm: 1}"})
	ann := s.stranger("ann", ansible, "VM.Clone", "VM.Allocate", "Datastore.AllocateSpace", "SDN.Use")
	release := s.batch(ann, 8)
	cloning := s.task(ann, post(stoppedVM+"/clone", "newid=500&storage=local-lvm"))
	s.requireCured("", "guest/200", release, s.client(terraform).begin(post(stoppedVM+"/status/start", "")))
	require.Equal(t, ok, ann.wait(cloning))
	clones := s.Sim.Tasks("qmclone")
	require.Equal(t, 1, slices.IndexFunc(clones, func(task pvesim.Task) bool { return task.ID == "200" }), "just after the clone that had the storage")
}

func TestTheWaitForAnotherCallersQueuedJobEnds(t *testing.T) {
	t.Parallel()
	for name, w := range map[string]struct {
		passing call
		cloned  string
	}{
		"a start spoils the clone":  {post(stoppedVM+"/status/start", ""), "qemu-start"},
		"a setting comes before it": {put(stoppedVM+"/config", "tags=new"), ok},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, rig.Options{YAML: "guest-wait: 300ms"})
			ann := s.stranger("ann", ansible, "VM.Clone", "VM.Allocate", "Datastore.AllocateSpace", "SDN.Use")
			release := s.batch(ann, 2)
			cloning := s.task(ann, post(stoppedVM+"/clone", "newid=500"))
			require.Equal(t, ok, s.client(terraform).run(w.passing))
			release()
			require.Contains(t, ann.wait(cloning), w.cloned)
		})
	}
}

func TestTheWaitForAGuestThatAnotherCallerHasQueuedEnds(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{YAML: "guest-wait: 300ms"})
	ann := s.stranger("ann", ansible, "Administrator")
	release := s.batch(ann, 1)
	require.Contains(t, s.client(terraform).run(post("qemu/600/status/start", "")), "still to be made")
	release()
	s.settle()
	require.False(t, s.guest(600).Running)
}

func TestOneCallersWaitIsNotPassedOnToAThird(t *testing.T) {
	t.Parallel()
	for name, w := range map[string]struct{ first, second, third call }{
		"a clone, behind a tag": {clone(500, ""), put(vm(rig.Template)+"/config", "tags=new"), clone(501, "&storage=shared")},
		"a setting, behind a new disk": {
			put(stoppedVM+"/resize", "disk=scsi0&size=2G"), post(stoppedVM+"/config", "cores=2&scsi1=shared:1"), put(stoppedVM+"/config", "memory=1024"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, rig.Options{})
			ann := s.stranger("ann", ansible, "Administrator")
			release := s.batch(ann, 0)
			first := s.task(ann, w.first)
			second := s.client(terraform).begin(w.second)
			s.awaitWaiting("guest/", second)
			require.Equal(t, ok, s.stranger("bob", ansible, "Administrator").run(w.third))
			s.requirePending(second)
			release()
			require.Equal(t, []string{ok, ok}, []string{ann.wait(first), <-second})
		})
	}
}

func TestAThirdCallersSnapshotDoesNotPassACallThatItWouldMakeFail(t *testing.T) {
	t.Parallel()
	for name, spoilt := range map[string]call{
		"a move":       post(stoppedVM+"/move_disk", "disk=scsi0&storage=shared&delete=1"),
		"a conversion": post(stoppedVM+"/template", ""),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, rig.Options{})
			ann := s.stranger("ann", ansible, "Administrator")
			release := s.batch(ann, 0)
			first := s.task(ann, post(stoppedVM+"/config", "scsi1=local-lvm:1"))
			second := s.client(terraform).begin(spoilt)
			s.awaitWaiting("guest/", second)
			third := s.stranger("bob", terraform, "Administrator").begin(post(stoppedVM+"/snapshot", "snapname=late"))
			s.AwaitLog(`"call":"qemu-snapshot"`, 1)
			s.awaitWaiting("guest/", second, third)
			release()
			require.Equal(t, []string{ok, ok}, []string{ann.wait(first), <-second})
			<-third // Proxmox takes no snapshot of a template.
		})
	}
}

func TestDestroysOnAStorageThatTheirCallerCannotSeeGoOneByOne(t *testing.T) {
	t.Parallel()
	for name, privileges := range map[string][]string{"its name is known": {"PVEVMAdmin"}, "nothing is known": {"VM.Allocate"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, threeNodes())
			for i, node := range []string{"pve1", "pve2"} {
				s.Sim.AddGuest(pvesim.Guest{VMID: 400 + i, Node: node, Config: map[string]string{"scsi0": "shared:1"}})
			}
			ann := s.stranger("ann", ansible, privileges...)
			_, release := s.working(ann, "qmdestroy", remove("qemu/400"))
			second := ann.caller.Data(ann.caller.Do(http.MethodDelete, "nodes/pve2/qemu/401", ""))
			require.True(t, slices.ContainsFunc(s.overview().Jobs, func(j shownJob) bool { return j.State == "queued" }), "it would meet the first at the lock")
			release()
			require.Equal(t, ok, ann.caller.Wait(second))
			require.Empty(t, s.Sim.Orphans())
		})
	}
}

func TestNoLaterSettingGetsIntoASnapshotThatWaits(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	ann, bob := s.stranger("ann", ansible, "Administrator"), s.stranger("bob", ansible, "Administrator")
	release := s.batch(ann, 0)
	s.task(ann, put(stoppedVM+"/resize", "disk=scsi0&size=2G"))
	saving := s.task(bob, post(stoppedVM+"/snapshot", "snapname=one"))
	setting := s.client(terraform).begin(put(stoppedVM+"/config", "memory=999"))
	s.Poll("it waits", func() bool { s.requirePending(setting); return len(s.overview().Jobs) == 4 })
	release()
	require.Equal(t, []string{ok, ok}, []string{bob.wait(saving), <-setting})
	saved, _ := s.Sim.Snapshot(200, "one")
	require.NotEqual(t, "999", saved["memory"])
}
