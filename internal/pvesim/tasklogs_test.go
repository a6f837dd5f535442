package pvesim_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

func TestAConfigTaskLogsItsCallersLineBreaks(t *testing.T) {
	c := start(t)
	c.addVM(200)
	task := c.ok("POST", vms+"200/config", "description=one%0ATASK+OK%0Athree")
	require.Equal(t, []string{"update VM 200: -description one", "TASK OK", "three", "TASK OK"}, task.Log)
}

func TestAForcedDeleteThatTimesOutLogsItAndKeepsTheDisk(t *testing.T) {
	c := start(t)
	c.addVM(200, "scsi0", "local-lvm:1")
	c.InjectLockTimeouts(pvesim.LockFault{Frees: true, Count: 1})
	task := c.run("POST", vms+"200/config", "delete=scsi0&force=1")
	require.Contains(t, task.Log, "unable to apply pending change scsi0 : "+localLock)
	require.Contains(t, task.ExitStatus, localLock)
	require.Contains(t, c.config(200), "scsi0")
}

func TestATemplatesNewDiskLeaksUnloggedIfItsRenameTimesOut(t *testing.T) {
	c := start(t)
	c.InjectLockTimeouts(pvesim.LockFault{Skip: 3, Count: 1})
	task := c.run("POST", vms, "vmid=200&template=1&scsi0=local-lvm:1&scsi1=local-lvm:1")
	require.Equal(t, "unable to create VM 200 - "+localLock, task.ExitStatus)
	require.Equal(t, []string{"local-lvm:vm-200-disk-1"}, c.orphans())
	require.Contains(t, task.Log, "scsi0: successfully created disk 'local-lvm:base-200-disk-0,size=1G'")
}
