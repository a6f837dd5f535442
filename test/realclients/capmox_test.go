package realclients

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

const (
	routeNodeStatus = "GET /nodes/{node}/status"
	routeStart      = "POST /nodes/{node}/qemu/{vmid}/status/start"
)

// vmState is what capmox should have done to a VM.
type vmState struct {
	VMID                                    int
	Configured, Resized, CloudInit, Running bool
}

// requireWanted lets capmox finish, and checks that Proxmox has the wanted machines, configured
// and running, and nothing else. capmox's own word is not enough: it can skip steps after an error.
func (m *management) requireWanted() {
	m.t.Helper()
	m.converge()
	m.AwaitIdle()
	want, got := map[string]vmState{}, map[string]vmState{}
	for _, machine := range m.list(proxmoxMachines) {
		want[machine.Metadata.Name] = vmState{machine.Spec.VirtualMachineID, true, true, true, true}
	}
	vms := m.Sim.Created()
	for _, vm := range vms {
		got[vm.Name] = vmState{
			VMID: vm.VMID, Running: vm.Running,
			Configured: vm.Config["cores"] == "4" && vm.Config["memory"] == "2048",
			Resized:    strings.Contains(vm.Config["scsi0"], "size=20G"),
			CloudInit:  strings.Contains(vm.Config["boot"], "ide0"),
		}
	}
	require.Equal(m.t, want, got)
	require.Len(m.t, vms, len(m.wanted))
	require.Empty(m.t, m.Sim.Orphans())
}

var finishedJobs = regexp.MustCompile(`(?m)^pvegate_jobs_finished_total\{outcome="(.*)"\} ([1-9].*)$`)

// requireNoFailure checks that every job of pvegate's and every task of Proxmox's went well.
func (m *management) requireNoFailure() {
	m.t.Helper()
	resp, err := m.HTTP().Get("http://" + m.Gates[0].AdminAddr().String() + "/metrics")
	require.NoError(m.t, err)
	defer resp.Body.Close()
	metrics, err := io.ReadAll(resp.Body)
	require.NoError(m.t, err)
	outcomes := map[string]string{}
	for _, match := range finishedJobs.FindAllStringSubmatch(string(metrics), -1) {
		outcomes[match[1]] = match[2]
	}
	require.Contains(m.t, outcomes, "done")
	assert.Len(m.t, outcomes, 1, "jobs by outcome")

	failures := map[string]string{}
	for _, task := range m.Sim.Tasks() {
		if !task.Running && task.ExitStatus != "OK" {
			failures[fmt.Sprint(task.Type, " ", task.VMID)] = task.ExitStatus
		}
	}
	require.Empty(m.t, failures)
}

func TestCapmoxRollsThreeClustersAtOnce(t *testing.T) {
	t.Parallel()
	m := startManagement(t, "")
	names := []string{"red", "green", "blue"}
	for _, cluster := range names {
		m.addCluster(cluster)
	}
	addToEach := func() (added []string) {
		for _, cluster := range names {
			added = append(added, m.add(cluster, 1)...)
		}
		return added
	}
	first, second := addToEach(), addToEach()
	m.requireWanted()
	// As in a MachineDeployment, the next machine is made while the last one is being deleted.
	for _, old := range [][]string{first, second} {
		addToEach()
		m.until(ready)
		m.remove(old...)
	}
	m.requireWanted()
	require.Len(t, m.Sim.Tasks("qmclone"), 12)
	m.requireNoFailure()
}

func TestCapmoxScalesToTwentyAndBack(t *testing.T) {
	t.Parallel()
	m := startManagement(t, "")
	m.addCluster("web")
	all := m.add("web", 20)
	m.requireWanted()
	m.remove(all...)
	m.requireWanted()
	require.Len(t, m.Sim.Volumes(), 1, "only the template's disk should be left")
	m.requireNoFailure()
}

func TestCapmoxMachinesDeletedWhileQueuedAreNeverCloned(t *testing.T) {
	t.Parallel()
	m := startManagement(t, "copies: {"+diskStorage+": 1}")
	m.addCluster("web")
	release := m.Sim.HoldCopies(diskStorage)
	m.add("web", 1)
	m.until(hasVMID)
	queued := m.add("web", 5)
	m.until(hasVMID)

	m.remove(queued...)
	m.until(func(machine object) error {
		if machine.leaving() && machine.provisioning().Reason == "Cloning" {
			return errors.New("has not been through a deletion")
		}
		return nil
	})
	release()
	m.requireWanted()
	require.Equal(t, 1, m.Sim.Count(pvesim.RouteClone))
}

// hasVMID accepts a machine once capmox has a task ID for its clone.
func hasVMID(machine object) error {
	if machine.Spec.VirtualMachineID == 0 {
		return errors.New("has no VMID")
	}
	return nil
}

func TestCapmoxOutlastsProxmoxBeingAwayForThreeSeconds(t *testing.T) {
	t.Parallel()
	m := startManagement(t, "")
	m.addCluster("web")
	// capmox reads the node before each clone, so most machines have yet to be cloned.
	var reads atomic.Int64
	back := make(chan error, 1)
	m.Sim.OnRequest(func(r pvesim.Request) pvesim.Fault {
		if !r.Is(routeNodeStatus) || reads.Add(1) != 3 {
			return pvesim.Pass
		}
		m.Sim.Node(node).Down()
		time.AfterFunc(3*time.Second, func() { back <- m.Sim.Node(node).Up() })
		return pvesim.Drop
	})
	m.add("web", 10)
	m.requireWanted()
	require.Len(t, back, 1, "Proxmox should have gone and come back")
	require.NoError(t, <-back)
}

func TestCapmoxOutlastsAFullStorage(t *testing.T) {
	t.Parallel()
	m := startManagement(t, "")
	m.addCluster("web")
	m.Sim.UpdateStorage(diskStorage, func(s *pvesim.Storage) { s.Capacity = 200 << 30 })
	m.add("web", 1)
	m.requireWanted()

	const hoarder = 8000
	m.Sim.AddGuest(pvesim.Guest{VMID: hoarder, Config: map[string]string{"scsi0": diskStorage + ":179"}})
	m.add("web", 3)
	m.until(func(machine object) error {
		if m.Sim.Stats().FailedTasks == 0 {
			return errors.New("waits for a clone to meet the full storage")
		}
		return hasVMID(machine)
	})
	m.Sim.RemoveGuest(hoarder)
	m.requireWanted()
}

func TestCapmoxOutlastsOneFailedStart(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*pvesim.Sim){
		// If this error reaches capmox, it calls the machine ready and never starts it.
		"no worker": func(sim *pvesim.Sim) {
			sim.Inject(routeStart, 1, pvesim.Fault{Status: http.StatusInternalServerError, Reason: "got no worker upid - start worker failed"})
		},
		"busy guest": func(sim *pvesim.Sim) {
			sim.FailNextTask("qmstart", "can't lock file '/var/lock/qemu-server/lock-100.conf' - got timeout")
		},
		// This one is not for pvegate to repeat. capmox does, a minute after a start's task has failed.
		"QEMU exits": func(sim *pvesim.Sim) { sim.FailNextTask("qmstart", "start failed: QEMU exited with code 1") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := startManagement(t, "")
			m.addCluster("web")
			fail(m.Sim)
			m.add("web", 1)
			m.requireWanted()
			require.GreaterOrEqual(t, m.Sim.Count(routeStart), 2) // The controller itself sometimes asks twice within a second.
		})
	}
}
