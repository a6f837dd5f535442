package cluster

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

const (
	ok = "OK"
	// source is the template of each test, on pve1, and guest is its clone.
	source, guest = 9100, 500
)

// storages has one of each kind on every node, and some that only pve2 has.
func storages() []pvesim.Storage {
	far := []string{"pve2"}
	return []pvesim.Storage{
		{ID: "local"}, {ID: "local-lvm", Type: "lvmthin"}, {ID: "tank", Type: "zfspool"}, {ID: "ceph", Type: "rbd"}, {ID: "nas", Type: "nfs"},
		{ID: "far-dir", Nodes: far}, {ID: "far-lvm", Type: "lvm", Nodes: far}, {ID: "far-zfs", Type: "zfspool", Nodes: far},
	}
}

// scene is a cluster of three nodes. Its callers are root's, through pvegate and direct.
type scene struct {
	*rig.Rig
	t            *testing.T
	gate, direct rig.Caller
}

func start(t *testing.T, tune ...func(*limits.Policy)) *scene {
	t.Helper()
	t.Parallel()
	o := rig.Options{Sim: pvesim.Config{Nodes: []string{"pve1", "pve2", "pve3"}, Storages: storages()}}
	if len(tune) > 0 {
		o.Tune = tune[0]
	}
	s := &scene{Rig: rig.Start(t, o), t: t}
	s.gate = s.Root(rig.Terraform)
	s.direct = s.gate.At(s.Sim.URL())
	return s
}

// bothWays runs a test straight at Proxmox and through pvegate. Its client is soon given a task ID, even if its call is queued.
func bothWays(t *testing.T, test func(s *scene, c rig.Caller, direct bool)) {
	t.Run("direct", func(t *testing.T) {
		s := start(t)
		test(s, s.direct, true)
	})
	t.Run("through pvegate", func(t *testing.T) {
		s := start(t)
		test(s, s.Root(rig.Capmox), false)
	})
}

// impatientLocks makes a call soon give up on a guest's lock file.
func (s *scene) impatientLocks() {
	s.Sim.UpdateTimings(func(t *pvesim.Timings) { t.ConfigLockTimeout = 20 * time.Millisecond })
}

// settings are a guest's, with disks written as in a create call.
type settings = map[string]string

func vmOn(storage string) settings {
	return settings{"scsi0": storage + ":1", "ide2": storage + ":cloudinit"}
}

// template adds the source, which is a container if it has a rootfs. It returns the type, as paths name it.
func (s *scene) template(config settings) (guestType string) {
	s.Sim.AddPool(pvesim.TemplatePool)
	container := config["rootfs"] != ""
	if guestType = pve.LXC; !container {
		guestType, config["smbios1"] = pve.QEMU, "uuid=6f1b7a52-0d3c-4c58-9a54-7d1f6f0f9100"
	}
	s.Sim.AddGuest(pvesim.Guest{VMID: source, Name: "template", Template: true, Container: container, Pool: pvesim.TemplatePool, Config: config})
	return guestType
}

// add adds the guest on pve1, as a container if it has a rootfs. It returns vm or ct.
func (s *scene) add(config settings) (path func(node, rest string) string) {
	container := config["rootfs"] != ""
	if path, config = ct, maps.Clone(config); !container {
		path, config["smbios1"] = vm, "uuid=6f1b7a52-0d3c-4c58-9a54-7d1f6f0f0500"
	}
	s.Sim.AddGuest(pvesim.Guest{VMID: guest, Name: "guest", Container: container, Config: config})
	return path
}

// clone asks a node for a clone of the source.
func (s *scene) clone(c rig.Caller, node, form string) *pve.Reply {
	guestType := pve.QEMU
	if template, _ := s.Sim.Guest(source); template.Container {
		guestType = pve.LXC
	}
	return c.Do(http.MethodPost, fmt.Sprintf("nodes/%s/%s/%d/clone", node, guestType, source), fmt.Sprint("newid=", guest, "&", strings.TrimPrefix(form, "&")))
}

// vm is the path of the guest on a node.
func vm(node, rest string) string { return fmt.Sprintf("nodes/%s/qemu/%d%s", node, guest, rest) }

// ct is its path if it is a container.
func ct(node, rest string) string { return fmt.Sprintf("nodes/%s/lxc/%d%s", node, guest, rest) }

// outcome returns a call's refusal, or else how its task ends.
func outcome(c rig.Caller, reply *pve.Reply) string {
	if task, started := reply.Task(); started {
		return c.Wait(task)
	}
	return reply.Reason
}

func run(c rig.Caller, method, path, form string) string { return outcome(c, c.Do(method, path, form)) }

// later is run for a call whose client may be kept waiting.
func later(c rig.Caller, method, path, form string) <-chan string {
	done := make(chan string, 1)
	go func() {
		defer close(done)
		done <- run(c, method, path, form)
	}()
	return done
}

func (s *scene) guest() pvesim.Guest {
	s.t.Helper()
	g, exists := s.Sim.Guest(guest)
	require.True(s.t, exists, "the guest does not exist")
	return g
}

// requireNothingLeft checks that the guest is gone, and that only these volumes of its ID are not.
func (s *scene) requireNothingLeft(but ...string) {
	s.t.Helper()
	require.NoError(s.t, s.Sim.WaitIdle(s.Ctx))
	_, exists := s.Sim.Guest(guest)
	require.False(s.t, exists, "a stray guest")
	require.ElementsMatch(s.t, but, s.orphans())
}

func (s *scene) orphans() (volumes []string) {
	for _, v := range s.Sim.Orphans() {
		volumes = append(volumes, v.ID+" on "+v.Node)
	}
	return volumes
}

// finding waits for the first finding of a kind, and returns its words.
func (s *scene) finding(kind finding.Kind) string {
	s.t.Helper()
	isIt := func(f status.Finding) bool { return f.Kind == string(kind) }
	all := s.gate.AwaitOverview("there is a finding "+string(kind), func(o status.Status) bool { return slices.ContainsFunc(o.Findings, isIt) }).Findings
	f := all[slices.IndexFunc(all, isIt)]
	return f.Title + "\n" + f.Cause + "\n" + f.Cure
}

// awaitFindings waits until the findings of a kind have exactly these cures, of which it is given a part each.
func (s *scene) awaitFindings(kind finding.Kind, cures ...string) {
	s.t.Helper()
	s.gate.AwaitOverview(fmt.Sprintf("the findings %s say %q", kind, cures), func(o status.Status) bool {
		found := slices.DeleteFunc(o.Findings, func(f status.Finding) bool { return f.Kind != string(kind) })
		return len(found) == len(cures) && !slices.ContainsFunc(cures, func(cure string) bool {
			return !slices.ContainsFunc(found, func(f status.Finding) bool { return strings.Contains(f.Cure, cure) })
		})
	})
}

// awaitCopy returns once a copy to a storage of pve2 has begun.
func (s *scene) awaitCopy(storage string) {
	s.t.Helper()
	s.AwaitSim("a disk is on its way", func() bool { return s.Sim.StorageStats("pve2", storage).Copies > 0 })
}

// narrow returns a caller who has only some privileges, on the pool "ci", on the template and on all storages.
func (s *scene) narrow(agent string, inPool ...string) rig.Caller {
	const user = "ci@pve"
	s.Sim.AddPool("ci")
	token := s.Sim.AddToken(user+"!narrow", false)
	s.Sim.Grant(user, "/pool/"+pvesim.TemplatePool, "PVETemplateUser", false)
	s.Sim.Grant(user, "/storage", "Datastore.AllocateSpace", true)
	for _, privilege := range inPool {
		s.Sim.Grant(user, "/pool/ci", privilege, false)
	}
	return s.Caller(token, agent)
}
