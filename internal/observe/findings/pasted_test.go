package findings_test

import (
	osexec "os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/observe/findings"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// pasted runs a cure's commands in a shell, with stand-ins for the programs, and returns the arguments that each got.
func pasted(t *testing.T, cure string) (calls []string) {
	shell, dir := testenv.Program(t, "sh"), t.TempDir()
	for _, m := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(cure, -1) {
		if strings.HasPrefix(m[1], "--") { // A setting.
			continue
		}
		cmd := osexec.Command(shell, "-ec", `for p in qm pvesm pvegate; do eval "$p() { printf '[%s]' $p \"\$@\"; }"; done; `+m[1])
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + dir}
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s: %s", m[1], out)
		calls = append(calls, string(out))
	}
	return calls
}

func TestTheCommandForAnAgentNamesItsNodeAndKeepsItsOtherSettings(t *testing.T) {
	s := start(t, soon, rig.Options{})
	s.addVM(300, "type=isa,enabled=0,fstrim_cloned_disks=1,a=$(b)", pvesim.AgentNotRunning)
	capmox := s.Root(rig.Capmox)
	f := s.find(finding.AgentSilent, func() { _ = capmox.Get(vm(300, "agent/get-osinfo")) })
	require.Contains(t, f.Cure, "On node pve1, run")
	require.Equal(t, []string{"[qm][set][300][--agent][1,type=isa,fstrim_cloned_disks=1]"}, pasted(t, f.Cure))
}

func TestTheCommandForADiskWithNoKnownNameListsIt(t *testing.T) {
	f := findings.Orphaned(&job.Job{Asked: job.Request{VMID: 300}}, core.UnnamedDisk+"tank", "")
	require.Equal(t, []string{"[pvesm][list][tank][--vmid][300]"}, pasted(t, f.Cure))
}
