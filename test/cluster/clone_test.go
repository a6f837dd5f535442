package cluster

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

const (
	usesLocal = "uses local storage"
	notShared = "can't clone to non-shared storage"
	notOnPVE1 = "is not available on node 'pve1'"
)

// tasks lists the types of Proxmox's tasks so far.
func (s *scene) tasks() string {
	var types []string
	for _, task := range s.Sim.Tasks() {
		types = append(types, task.Type)
	}
	return strings.Join(types, " ")
}

func TestACloneReachesItsNodeAndStorage(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		template   settings
		node, form string
		// direct is Proxmox's refusal, disk matches the new guest's main volume, and tasks are those that it took.
		direct, disk, tasks string
	}{
		"from a directory":                {vmOn("local"), "", "full=1", usesLocal, `^local:500/.*qcow2`, "qmclone qmigrate"},
		"from LVM-thin, linked":           {vmOn("local-lvm"), "", "full=0", usesLocal, `^local-lvm:vm-500`, "qmclone qmigrate"},
		"from ZFS, made full":             {vmOn("tank"), "", "", usesLocal, `^tank:vm-500`, "qmclone qmigrate"},
		"to a storage that both have":     {vmOn("tank"), "", "full=1&storage=local-lvm&format=qcow2", notShared, `^local-lvm:`, "qmclone qmigrate"},
		"from local to shared":            {vmOn("local"), "", "full=1&storage=ceph", usesLocal, `^ceph:`, "qmclone qmigrate"},
		"from qcow2 to the target's LVM":  {vmOn("local"), "", "full=1&storage=far-lvm", notOnPVE1, `^far-lvm:`, "qmclone qmigrate"},
		"from ZFS to the target's LVM":    {vmOn("tank"), "", "full=1&storage=far-lvm", notOnPVE1, `^far-lvm:`, "qmclone qmigrate"},
		"from LVM to the target's ZFS":    {vmOn("local-lvm"), "", "full=1&storage=far-zfs", notOnPVE1, `^far-zfs:`, "qmclone qmigrate"},
		"from LVM to the target's qcow2":  {vmOn("local-lvm"), "", "full=1&storage=far-dir&format=qcow2", notOnPVE1, `^far-dir:.*qcow2`, "qmclone qmigrate qmmove"},
		"with only cloud-init local":      {settings{"scsi0": "ceph:1", "ide2": "local:cloudinit"}, "", "full=0", usesLocal, `^ceph:base-9100`, "qmclone qmigrate"},
		"from shared to local":            {vmOn("ceph"), "", "full=1&storage=local-lvm", notShared, `^local-lvm:`, "qmclone qmmove qmmove"},
		"from shared to the target's own": {vmOn("nas"), "", "full=1&storage=far-dir", notOnPVE1, `^far-dir:.*qcow2`, "qmclone qmmove qmmove"},
		"with EFI and TPM": {
			settings{"scsi0": "ceph:1", "efidisk0": "ceph:1", "tpmstate0": "ceph:1"}, "", "full=1&storage=tank", notShared, `^tank:`, "qmclone qmmove qmmove qmmove",
		},
		"from shared to shared":            {vmOn("ceph"), "", "", "", `^ceph:base-9100`, "qmclone"},
		"asked on the target, from local":  {vmOn("local"), "pve2", "full=1", "unable to find configuration file", `^local:`, "qmclone qmigrate"},
		"asked on the target, from shared": {vmOn("ceph"), "pve2", "", "unable to find configuration file", `^ceph:`, "qmclone"},
		"asked on a third node":            {vmOn("local"), "pve3", "target=pve2", "unable to find configuration file", `^local:`, "qmclone qmigrate"},
		"a container":                      {settings{"rootfs": "local-lvm:1"}, "", "full=1", usesLocal, `^local-lvm:`, "vzclone vzmigrate"},
		"a container to the target's own":  {settings{"rootfs": "tank:1", "mp0": "tank:1,mp=/data"}, "", "full=1&storage=far-zfs", notOnPVE1, `^far-zfs:`, "vzclone vzmigrate"},
		"a container from shared to local": {settings{"rootfs": "nas:1"}, "", "full=1&storage=local-lvm", notShared, `^local-lvm:`, "vzclone move_volume"},
		"a container to shared":            {settings{"rootfs": "local:1"}, "", "full=1&storage=ceph", "", `^ceph:`, "vzclone"},
		"a container, asked on the target": {settings{"rootfs": "local-lvm:1"}, "pve2", "", "does not exist", `^local-lvm:`, "vzclone vzmigrate"},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			s.template(c.template)
			caller := s.narrow(rig.Terraform, "VM.Allocate", "VM.Audit", "VM.Migrate", "VM.Config.Disk")
			form := c.form + "&pool=ci"
			if c.node == "" {
				form += "&target=pve2"
			}
			if c.direct != "" {
				require.Contains(t, s.clone(caller.At(s.Sim.URL()), cmp.Or(c.node, "pve1"), form).Reason, c.direct)
			}

			require.Equal(t, ok, outcome(caller, s.clone(caller, cmp.Or(c.node, "pve1"), form)))
			g := s.guest()
			require.Equal(t, []string{"pve2", "ci", ""}, []string{g.Node, g.Pool, g.Config["lock"]})
			require.Regexp(t, c.disk, g.Config["scsi0"]+g.Config["rootfs"])
			require.Equal(t, c.tasks, s.tasks())
			if named, _ := pve.ParseParams(c.form, "", nil); named["storage"] != "" {
				for _, disk := range pve.Params(g.Config).Disks() {
					require.Equal(t, named["storage"], disk.Storage, disk.Key)
				}
			}
			require.Empty(t, s.orphans())
		})
	}
}

func TestWhatCannotWorkIsRefusedOnArrivalAndAFindingGivesTheCure(t *testing.T) {
	t.Parallel()
	all := []string{"VM.Allocate", "VM.Audit", "VM.Migrate", "VM.Config.Disk"}
	only := func(storages ...string) func(*scene) {
		return func(s *scene) {
			s.Sim.Revoke("ci@pve", "/storage")
			for _, name := range storages {
				s.Sim.Grant("ci@pve", "/storage/"+name, "Datastore.AllocateSpace", false)
			}
		}
	}
	for name, c := range map[string]struct {
		template   settings
		form       string
		privileges []string
		prepare    func(*scene)
		cure       string
	}{
		"no VM.Migrate":             {vmOn("local"), "full=1", all[:2], nil, "VM.Migrate on the new guest"},
		"no VM.Config.Disk":         {vmOn("local"), "full=1&storage=far-lvm", all[:3], nil, "VM.Config.Disk on the new guest"},
		"no way to lift protection": {settings{"scsi0": "local:1", "protection": "1"}, "full=1", all, nil, "VM.Config.Options"},
		"a linked clone":            {vmOn("local"), "full=0", all, nil, "Ask for a full clone"},
		"a device of its node":      {settings{"scsi0": "local:1", "serial0": "/dev/ttyS0"}, "full=1", all, nil, "serial0"},
		"ZFS to LVM":                {vmOn("tank"), "full=1&storage=far-lvm", all, only("tank", "far-lvm"), "ZFS migrates only to ZFS"},
		"an unseen storage":         {vmOn("local"), "full=1&storage=ceph", all, only("ceph"), "Datastore.Audit on /storage/local"},
		"a local ISO": {settings{"scsi0": "ceph:1", "ide2": "local:iso/a.iso,media=cdrom"}, "full=1", all, func(s *scene) {
			s.Sim.AddFile("pve1", "local:iso/a.iso", 1)
		}, "qm set 9100 --ide2 none"},
		"a storage that the target lacks": {vmOn("local"), "full=1", all, func(s *scene) {
			s.Sim.UpdateStorage("local", func(st *pvesim.Storage) { st.Nodes = []string{"pve1"} })
		}, "name a storage that this node has"},
		"no room": {vmOn("local"), "full=1&storage=far-lvm", all, func(s *scene) {
			s.Sim.UpdateStorage("far-lvm", func(st *pvesim.Storage) { st.Capacity = 1 << 29 })
		}, "Make room"},
		"a target that is down": {vmOn("local"), "full=1", all, func(s *scene) { s.Sim.Node("pve2").Down() }, "does not answer"},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			s.template(c.template)
			caller := s.narrow(rig.Ansible, c.privileges...)
			if c.prepare != nil {
				c.prepare(s)
			}
			defer s.Sim.HoldAllocations("")() // A refusal must not wait behind the queue.
			require.True(t, s.gate.Clone(199, "&storage=local").OK())

			form := c.form + "&pool=ci&target=pve2"
			direct, through := s.clone(caller.At(s.Sim.URL()), "pve1", form), s.clone(caller, "pve1", form)
			require.Equal(t, http.StatusInternalServerError, direct.Status)
			require.Equal(t, direct.Error(), through.Error())
			require.Contains(t, s.finding(finding.CloneStuck), c.cure)
			require.Equal(t, "qmclone", s.tasks())
			require.True(t, s.gate.Check(guest).OK(), "the ID is not withheld")
		})
	}
}

func TestUntilItsTaskEndsTheGuestIsBeingClonedOnTheNodeThatWasNamed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		from string
		hold func(*pvesim.Sim) func()
	}{
		"while it migrates":       {"local", func(sim *pvesim.Sim) func() { return sim.HoldWork("qmigrate") }},
		"while it is handed over": {"local", (*pvesim.Sim).HoldHandovers},
		"while its disk is moved": {"ceph", func(sim *pvesim.Sim) func() { return sim.HoldCopies("local") }},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			s.template(vmOn(c.from))
			release, owner := c.hold(s.Sim), s.Root(rig.Capmox)
			task := owner.Data(s.clone(owner, "pve1", "full=1&target=pve2&storage=local"))
			s.AwaitSim("its second step has begun", func() bool { return len(s.Sim.Tasks()) > 1 })

			require.Contains(t, string(owner.Get(vm("pve2", "/config")).Body), `"lock":"clone"`)
			require.Contains(t, string(owner.Get(vm("pve2", "/status/current")).Body), `"lock":"clone"`)
			listed, err := pve.Decode[[]pve.Params](owner.Get("cluster/resources?type=vm"))
			require.NoError(t, err)
			for _, entry := range listed.Data {
				if entry.Int("vmid", 0) == guest {
					require.Equal(t, []string{"pve2", "clone"}, []string{entry["node"], entry["lock"]})
				}
			}
			require.NotEqual(t, ok, run(owner, http.MethodPost, vm("pve1", "/status/start"), ""), "it must not start on its way")
			starting := owner.Data(owner.Do(http.MethodPost, vm("pve2", "/status/start"), ""))
			require.Equal(t, "running", owner.Status(task).Status)

			release()
			require.Equal(t, []string{ok, ok}, []string{owner.Wait(task), owner.Wait(starting)})
			require.True(t, s.guest().Running)
			require.Regexp(t, `(?s)creating a clone.*step 2: qemu-(migrate on pve1|move-disk on pve2).*TASK OK`, owner.TaskLog(task))
		})
	}
}

func TestACloneWithNoIDTravelsToo(t *testing.T) {
	s := start(t)
	s.template(vmOn("local"))
	made, err := pve.Decode[string](s.gate.Do(http.MethodPost, fmt.Sprintf("nodes/pve3/qemu/%d/clone", source), "name=web"))
	require.NoError(t, err)
	require.Equal(t, ok, s.gate.Wait(made.Data))
	g, _ := s.Sim.Guest(made.VMID)
	require.Equal(t, []string{"pve3", "web"}, []string{g.Node, g.Name})
}

func TestMigrationsOverlapAndLetOtherWorkBy(t *testing.T) {
	s := start(t)
	const migrations = 2 // A storage that is new to pvegate takes two copies at first.
	release := s.Sim.HoldCopies("local")
	var tasks []string
	for id := range migrations {
		s.Sim.AddGuest(pvesim.Guest{VMID: 600 + id, Config: settings{"scsi0": "local:1"}})
		tasks = append(tasks, s.gate.Data(s.gate.Do(http.MethodPost, fmt.Sprintf("nodes/pve1/qemu/%d/migrate", 600+id), "target=pve2")))
	}
	s.AwaitSim("all copy at once", func() bool { return s.Sim.StorageStats("pve2", "local").Copies == migrations })
	require.Equal(t, ok, run(s.gate, http.MethodPost, "nodes/pve1/qemu", "vmid=700&scsi0=local:1"))
	release()
	for _, task := range tasks {
		require.Equal(t, ok, s.gate.Wait(task))
	}
}
