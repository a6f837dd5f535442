package realclients

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const builds = 3

// The third of three clones would wait for the lock past its 10 s timeout.
var packerPace = pace{allocate: 6 * time.Second, free: 300 * time.Millisecond}

var build = []string{"build", "-color=false", "clone.pkr.hcl"}

func packerHosts(t *testing.T) hosts {
	t.Helper()
	packer, plugin := program(t, "PVEGATE_TEST_PACKER"), program(t, "PVEGATE_TEST_PACKER_PLUGIN")
	env := append(variables("PKR_VAR_"), "PACKER_PLUGIN_PATH="+t.TempDir())
	all := make(hosts, builds)
	for i := range all {
		all[i] = newHost(t, packer, "testdata/clone.pkr.hcl", env...)
		all[i].env = append(all[i].env, "PKR_VAR_name=image"+strconv.Itoa(i))
	}
	_, err := all[0].run(t.Context(), nil, "plugins", "install", "--path", plugin, "github.com/hashicorp/proxmox")
	require.NoError(t, err)
	return all
}

// images lists the names of the finished templates. Packer adds the cloud-init drive last.
func images(c cluster) []string {
	var names []string
	for _, vm := range c.Created() {
		if vm.Template && strings.Contains(vm.Config["ide0"], "cloudinit") {
			names = append(names, vm.Name)
		}
	}
	return names
}

func TestPackerBuildsThreeTemplatesAtOnce(t *testing.T) {
	t.Parallel()
	all := packerHosts(t)
	c := newCluster(t, packerPace, packerPrivileges)
	require.NoError(t, all.run(t, c.gated, build...))
	c.settle(t)
	require.ElementsMatch(t, []string{"image0", "image1", "image2"}, images(c))
	require.Len(t, c.Created(), builds)
	require.Empty(t, c.Orphans())
	for _, vm := range c.Created() {
		require.Contains(t, vm.Config["scsi0"], "base-", "the disk of %s is not converted", vm.Name)
	}
}

func TestPackerLosesBuildsWithoutPvegate(t *testing.T) {
	t.Parallel()
	all := packerHosts(t)
	c := newCluster(t, packerPace, packerPrivileges)
	c.overlap(t, builds)
	err := all.run(t, c.direct, build...)
	c.settle(t)
	t.Logf("%d of %d builds finished", len(images(c)), builds)
	require.Error(t, err)
	require.Regexp(t, "got timeout|already exists", err.Error())
	require.Less(t, len(images(c)), builds)
}
