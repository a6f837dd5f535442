package realclients

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	applies     = 4
	vmsPerApply = 10
	allVMs      = applies * vmsPerApply
)

var (
	apply   = []string{"apply", "-auto-approve", "-input=false", "-no-color"}
	destroy = []string{"destroy", "-auto-approve", "-input=false", "-no-color"}
)

// tofuHosts prepares the four workspaces for a provider, which is "bpg" or "telmate".
func tofuHosts(t *testing.T, provider, variable string, env ...string) hosts {
	t.Helper()
	all := make(hosts, applies)
	for i := range all {
		all[i] = tofuHost(t, provider, variable, "testdata/"+provider+".tf", append(variables("TF_VAR_"), env...)...)
		all[i].env = append(all[i].env, "TF_VAR_prefix=host"+strconv.Itoa(i), "TF_VAR_vms="+strconv.Itoa(vmsPerApply))
	}
	return all
}

// tofuHost prepares one workspace. It needs no init, because it is told where the provider is.
func tofuHost(t *testing.T, provider, variable, file string, env ...string) *host {
	t.Helper()
	tofu, plugin := program(t, "PVEGATE_TEST_TOFU"), program(t, variable)
	plugins := t.TempDir()
	require.NoError(t, os.Symlink(plugin, filepath.Join(plugins, "terraform-provider-proxmox")))

	h := newHost(t, tofu, file, env...)
	h.write(t, "cli.tfrc", fmt.Sprintf("provider_installation {\n dev_overrides {\n %q = %q\n }\n}\n", provider+"/proxmox", plugins))
	h.env = append(h.env, "TF_CLI_CONFIG_FILE="+filepath.Join(h.dir, "cli.tfrc"))
	return h
}

// recorded returns the VMID that the workspaces' states hold for each resource, under the name
// that it asks for. A resource is finished unless a failure after its clone has tainted it.
func recorded(t *testing.T, all hosts) (ids map[string]int, finished int) {
	t.Helper()
	ids = map[string]int{}
	for i, h := range all {
		content, err := os.ReadFile(filepath.Join(h.dir, "terraform.tfstate"))
		require.NoError(t, err)
		var state struct {
			Resources []struct {
				Instances []struct {
					Index      int `json:"index_key"`
					Status     string
					Attributes struct{ ID string }
				}
			}
		}
		require.NoError(t, json.Unmarshal(content, &state))
		for _, resource := range state.Resources {
			for _, vm := range resource.Instances {
				if vm.Status != "tainted" {
					finished++
				}
				// bpg's is "100", and Telmate's "pve1/qemu/100".
				ids[fmt.Sprintf("host%d-%d", i, vm.Index)], err = strconv.Atoi(filepath.Base(vm.Attributes.ID))
				require.NoError(t, err)
			}
		}
	}
	return ids, finished
}

func distinct(ids map[string]int) int {
	return len(slices.Compact(slices.Sorted(maps.Values(ids))))
}

// requireEveryVM checks that each resource has a VM of its own, configured and running.
func requireEveryVM(t *testing.T, c cluster, all hosts) {
	t.Helper()
	c.settle(t)
	made := map[string]int{}
	for _, vm := range c.Created() {
		made[vm.Name] = vm.VMID
		require.True(t, vm.Running, vm.Name)
		require.Contains(t, vm.Config["scsi0"], fmt.Sprintf("vm-%d-disk-0", vm.VMID))
		require.Contains(t, vm.Config["ide2"], fmt.Sprintf("vm-%d-cloudinit", vm.VMID))
	}
	require.Len(t, c.Created(), len(all)*vmsPerApply)
	require.Len(t, made, len(all)*vmsPerApply)
	ids, _ := recorded(t, all)
	require.Equal(t, made, ids)
	require.Empty(t, c.Orphans())
}

func requireOnlyTheTemplate(t *testing.T, c cluster) {
	t.Helper()
	c.settle(t)
	require.Empty(t, c.Created())
	require.Empty(t, c.Orphans())
	require.Len(t, c.Volumes(), 1)
}

// requireLostVMs runs the applies straight against Proxmox, and returns their errors.
func requireLostVMs(t *testing.T, c cluster, all hosts) error {
	t.Helper()
	err := all.run(t, c.direct, apply...)
	c.settle(t)
	ids, finished := recorded(t, all)
	t.Logf("%d of %d resources finished; %d recorded, with %d distinct VMIDs", finished, allVMs, len(ids), distinct(ids))
	require.Positive(t, finished, "no VM at all is a broken set-up, not a race: %v", err)
	require.Less(t, min(finished, distinct(ids)), allVMs)
	return err
}
