package realclients

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

const (
	examples = "../../docs/examples/"
	// examplePrivileges are no more than the token in docs/clients.md has.
	examplePrivileges = bpgPrivileges + " VM.Migrate"
)

// runningOn returns the node of each VM that runs, by the VM's name.
func runningOn(t *testing.T, c cluster) map[string]string {
	t.Helper()
	c.settle(t)
	nodes := map[string]string{}
	for _, vm := range c.Created() {
		if vm.Running {
			nodes[vm.Name] = vm.Node
		}
	}
	return nodes
}

func terraformExample(t *testing.T) (hosts, cluster) {
	t.Helper()
	one := hosts{tofuHost(t, "bpg", "PVEGATE_TEST_BPG", examples+"terraform/main.tf")}
	return one, newClusterOf(t, threeNodes, pace{}, examplePrivileges)
}

func TestTheTerraformExampleBuildsOnThreeNodes(t *testing.T) {
	t.Parallel()
	one, c := terraformExample(t)
	require.NoError(t, one.run(t, c.gated, apply...))
	require.Equal(t, map[string]string{"web1": "pve1", "web2": "pve2", "web3": "pve3", "web4": "pve1", "web5": "pve2", "web6": "pve3"}, runningOn(t, c))
	require.NoError(t, one.run(t, c.gated, destroy...))
	requireOnlyTheTemplate(t, c)
}

func TestTheTerraformExampleFailsWithoutPvegate(t *testing.T) {
	t.Parallel()
	one, c := terraformExample(t)
	require.ErrorContains(t, one.run(t, c.direct, apply...), "VM 9000 on node 'pve2'")
	require.Equal(t, map[string]string{"web1": "pve1", "web4": "pve1"}, runningOn(t, c))
}

// ansibleExample returns the host, the cluster and the play's arguments.
func ansibleExample(t *testing.T) (hosts, cluster, []string) {
	t.Helper()
	testenv.Slow(t)
	one := hosts{newHost(t, testenv.Program(t, "ansible-playbook"), examples+"ansible/clone.yml", "LC_ALL=C.UTF-8")}
	inventory, err := filepath.Abs(examples + "ansible/inventory.yml")
	require.NoError(t, err)
	c := newClusterOf(t, threeNodes, pace{}, examplePrivileges)
	c.UpdateTimings(func(timings *pvesim.Timings) { *timings = pvesim.Fast() })
	return one, c, []string{"--inventory=" + inventory, "clone.yml"}
}

func TestTheAnsibleExampleBuildsOnThreeNodesOnce(t *testing.T) {
	t.Parallel()
	one, c, play := ansibleExample(t)
	for range 2 {
		require.NoError(t, one.run(t, c.gated, play...))
		require.Equal(t, map[string]string{"web1": "pve1", "web2": "pve2", "web3": "pve3"}, runningOn(t, c))
		require.Len(t, c.Created(), 3)
	}
	require.Empty(t, c.Orphans())
}

func TestTheAnsibleExampleFailsWithoutPvegate(t *testing.T) {
	t.Parallel()
	one, c, play := ansibleExample(t)
	// One host at a time, so that the race for an ID cannot decide which of them fails.
	out, err := one[0].run(t.Context(), c.direct.env(t), append(play, "--forks=1")...)
	require.Error(t, err)
	require.Equal(t, 2, strings.Count(string(out), "VM uses local storage"), "%s", out)
	require.Equal(t, map[string]string{"web1": "pve1"}, runningOn(t, c))
}

func TestTheAnsibleExampleLeavesItsTemplateAloneIfItsIDIsTaken(t *testing.T) {
	t.Parallel()
	one, c, play := ansibleExample(t)
	var asked atomic.Bool
	take := sync.OnceFunc(func() { c.AddGuest(pvesim.Guest{VMID: 100, Name: "rival"}) })
	c.OnRequest(func(r pvesim.Request) pvesim.Fault {
		if r.Is(pvesim.RouteNextID) {
			asked.Store(true)
		} else if asked.Load() {
			take()
		}
		return pvesim.Pass
	})
	out, err := one[0].run(t.Context(), c.direct.env(t), append(play, "--limit=web1")...)
	require.Error(t, err)
	require.Contains(t, string(out), "vmid 100 with VM name web1 already exists")
	require.Empty(t, c.Tasks("qmstart"))
}

func TestTheCapmoxExampleBuildsOnThreeNodes(t *testing.T) {
	t.Parallel()
	m := newManagement(t, rig.Options{Sim: pvesim.Config{Nodes: threeNodes}})
	templates := resource{proxmoxMachines.group, proxmoxMachines.version, "proxmoxmachinetemplates"}
	m.install(filepath.SplitList(os.Getenv("PVEGATE_TEST_CRDS")), templates)
	m.runCapmox(endpoint{m.URL(0), m.CAPEM, m.Sim.PoolToken(capmoxPool)})

	file, err := os.ReadFile(examples + "capmox/proxmox.yaml")
	require.NoError(t, err)
	proxmoxCluster, machineTemplate, _ := strings.Cut(string(file), "\n---\n")
	const strict = "?fieldValidation=Strict"
	m.must(http.MethodPost, proxmoxClusters.path()+strict, proxmoxCluster)
	var stored struct {
		Spec struct {
			Template struct{ Spec json.RawMessage }
		}
	}
	require.NoError(t, json.Unmarshal(m.must(http.MethodPost, templates.path()+strict, machineTemplate), &stored))

	m.adoptCluster("web")
	m.addWith("web", 6, string(stored.Spec.Template.Spec))
	m.requireWanted()
	require.Len(t, guestsByNode(m.Sim), 3)
}
