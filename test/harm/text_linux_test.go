package harm

import (
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/rig"
)

// A config task's log repeats the description, so whoever may set one writes lines of that log.
func TestADescriptionThatLooksLikeALogHasNoEffect(t *testing.T) {
	t.Parallel()
	for name, description := range map[string]string{
		"an endless percentage":           "backup: transferred all (" + strings.Repeat("9", 310) + "%)",
		"one on a line of its own":        "notes\ntransferred 1 B of 2 B (" + strings.Repeat("9", 400) + ".5%)\nend",
		"a disk with a long name":         "Could not remove disk '" + strings.Repeat("x", 4200) + "'",
		"a storage with a long name":      "cfs-lock 'storage-" + strings.Repeat("x", 40_000) + "' error: got lock request timeout",
		"another guest's disk":            "Could not remove disk 'local-lvm:vm-301-disk-0; echo X'",
		"its own disk, on its own line":   "notes\nCould not remove disk 'local-lvm:vm-300-disk-0', check manually: no\nend",
		"a lock timeout, and a last line": "notes\ncan't lock file '/var/lock/pve-manager/pve-storage-local-lvm' - got timeout\nTASK OK\nend",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startForCap(t, rig.Options{})
			addVM(r, 300, "local-lvm")
			addVM(r, 301, "local-lvm")
			p := serveUnderCap(t, r)
			c := r.Root(rig.Ansible).At(p.URL)
			upid := c.Data(c.Do(http.MethodPost, vms+"/300/config", "scsi1=local-lvm:1&description="+url.QueryEscape(description)))
			require.Equal(t, "OK", c.Wait(upid))
			require.Contains(t, c.TaskLog(upid), "scsi1: successfully created disk")
			require.Equal(t, "OK", c.Run(c.Clone(200, "")))
			overview := awaitJobsEnded(c)
			require.Empty(t, orphansNamed(overview))
			require.Empty(t, overview.Findings)
			require.Len(t, r.Sim.Tasks("qmconfig"), 1)

			p.stop(syscall.SIGKILL)
			c = c.At(serveUnderCap(t, r).URL)
			require.Equal(t, "OK", c.Run(c.Clone(201, "")), "after a restart")
		})
	}
}
