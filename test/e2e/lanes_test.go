package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

const osTemplate = "local:vztmpl/debian.tar.zst"

// furnished has two nodes, VM 500 and container 600 on local-lvm, VM 501 on
// local, VM 502 on shared storage, and a backup of each kind.
func furnished(t *testing.T, o rig.Options) (r *rig.Rig, vmBackup, ctBackup string) {
	o.Sim.Nodes = []string{"pve1", "pve2"}
	r = rig.Start(t, o)
	r.Sim.AddGuest(pvesim.Guest{VMID: 500, Name: "a", Config: map[string]string{"scsi0": "local-lvm:8", "scsi1": "local-lvm:1", "ide2": "local:cloudinit"}})
	r.Sim.AddGuest(pvesim.Guest{VMID: 501, Name: "b", Running: true, Config: map[string]string{"scsi0": "local:8"}})
	r.Sim.AddGuest(pvesim.Guest{VMID: 502, Name: "c", Config: map[string]string{"scsi0": "shared:8"}})
	r.Sim.AddGuest(pvesim.Guest{VMID: 600, Name: "d", Container: true, Config: map[string]string{"rootfs": "local-lvm:4"}})
	r.Sim.AddFile("pve1", osTemplate, 1<<20)
	r.Sim.AddFile("pve1", "local:iso/a.iso", 1<<20)
	r.Sim.AddFile("pve1", "local:import/b.qcow2", 1<<20)
	return r, r.Sim.AddBackup(500, "local"), r.Sim.AddBackup(600, "local")
}

// settle waits for a call's task, if it has one, and returns its result.
func settle(c rig.Caller, reply *pve.Reply) string {
	answer, _ := pve.Decode[string](reply)
	if _, isTask := pve.ParseUPID(answer.Data); isTask {
		return c.Wait(answer.Data)
	}
	return reply.Reason
}

type lockingCall struct {
	method, path, form string
	// kind and lanes are empty for a call that must not become a job.
	kind, lanes string
	retried     bool
}

var lockingCalls = []lockingCall{
	{"POST", "qemu/9000/clone", "newid=700", "qemu-clone", "pve1/local-lvm", true},
	{"POST", "qemu/500/clone", "newid=700", "qemu-clone", "pve1/local, pve1/local-lvm", true},
	{"POST", "qemu/501/clone", "newid=700&storage=shared", "qemu-clone", "guest 501, shared", true},
	{"POST", "lxc/600/clone", "newid=700", "lxc-clone", "guest 600, pve1/local-lvm", true},
	{"POST", "qemu", "vmid=700&scsi0=shared:8&ide2=local:iso/a.iso,media%3Dcdrom", "qemu-create", "shared", true},
	{"POST", "qemu", "vmid=700&scsi0=local-lvm:0,import-from%3Dlocal:import/b.qcow2", "qemu-create", "pve1/local-lvm", true},
	{"POST", "qemu", "vmid=700&storage=shared&archive=VM", "qemu-restore", "shared", false},
	{"POST", "qemu", "vmid=502&storage=shared&force=1&archive=VM", "qemu-restore", "shared", false},
	{"POST", "lxc", "vmid=700&rootfs=local-lvm:4&ostemplate=" + osTemplate, "lxc-create", "pve1/local-lvm", true},
	{"POST", "lxc", "vmid=700&restore=1&storage=local-lvm&ostemplate=CT", "lxc-restore", "pve1/local-lvm", true},
	{"DELETE", "qemu/500/?purge=1", "", "qemu-destroy", "pve1/local, pve1/local-lvm", false},
	{"DELETE", "lxc/600", "", "lxc-destroy", "pve1/local-lvm", false},
	{"POST", "qemu/500/move_disk", "disk=scsi0&storage=shared&delete=1", "qemu-move-disk", "pve1/local-lvm, shared", true},
	{"POST", "lxc/600/move_volume", "volume=rootfs&storage=shared", "lxc-move-volume", "shared", true},
	{"POST", "qemu/500/template", "", "qemu-template", "pve1/local-lvm", false},
	{"POST", "lxc/600/template", "", "lxc-template", "pve1/local-lvm", false},
	{"POST", "qemu/500/migrate", "target=pve2&with-local-disks=1", "qemu-migrate", "pve1/local, pve1/local-lvm, pve2/local, pve2/local-lvm", true},
	{"POST", "lxc/600/migrate", "target=pve2", "lxc-migrate", "pve1/local-lvm, pve2/local-lvm", true},
	{"POST", "qemu/502/migrate", "target=pve2", "", "", false},
	{"PUT", "qemu/500/resize", "disk=scsi0&size=16G", "qemu-resize", "pve1/local-lvm", true},
	{"PUT", "lxc/600/resize", "disk=rootfs&size=16G", "lxc-resize", "pve1/local-lvm", true},
	{"PUT", "qemu/502/resize", "disk=scsi0&size=16G", "", "", false},
	{"PUT", "qemu/502/config", "ide2=local-lvm:cloudinit&cores=2", "qemu-config", "pve1/local-lvm", true},
	{"POST", "qemu/502/config", "scsi1=file%3Dshared:4", "qemu-config", "shared", true},
	{"PUT", "qemu/502/config", "scsi1=shared:4&scsi2=local:4", "qemu-config", "pve1/local, shared", false},
	{"PUT", "qemu/500/config", "delete=ide2", "qemu-config", "pve1/local", false},
	{"PUT", "qemu/500/unlink", "idlist=scsi1&force=1", "qemu-config", "pve1/local-lvm", false},
	{"PUT", "qemu/500/config", "ide2=none,media%3Dcdrom", "qemu-config", "pve1/local", false},
	{"PUT", "qemu/502/config", "cdrom=local:cloudinit", "qemu-config", "pve1/local", true},
	{"PUT", "lxc/600/config", "mp0=shared:1,mp%3D/data", "lxc-config", "shared", false},
	{"PUT", "qemu/500/config", "delete=scsi1", "", "", false},
	{"PUT", "qemu/500/config", "cores=4&ide0=local:iso/a.iso,media%3Dcdrom", "", "", false},
	{"POST", "storage/shared/content", "vmid=500&filename=vm-500-disk-9&size=1G", "volume-allocate", "shared", true},
	{"DELETE", "storage/shared/content/shared:vm-502-disk-0", "", "volume-delete", "shared", false},
	{"DELETE", "storage/local/content/local:iso/a.iso", "", "volume-delete", "pve1/local", false},
}

func (c lockingCall) start(t *testing.T) (*rig.Rig, func() string) {
	r, vmBackup, ctBackup := furnished(t, rig.Options{})
	form, _ := url.ParseQuery(c.form)
	if form.Get("archive") == "VM" {
		form.Set("archive", vmBackup)
	} else if form.Get("ostemplate") == "CT" {
		form.Set("ostemplate", ctBackup)
	}
	root := r.Root(rig.Terraform)
	return r, func() string { return settle(root, root.Do(c.method, "nodes/pve1/"+c.path, form.Encode())) }
}

func TestEachCallTakesItsLanes(t *testing.T) {
	t.Parallel()
	for _, c := range lockingCalls {
		t.Run(fmt.Sprint(c.method, " ", c.path, " ", c.form), func(t *testing.T) {
			r, call := c.start(t)
			require.Equal(t, "OK", call())
			job := r.AwaitEvents(event.JobDone, 1)[0].Job
			if c.kind == "" {
				require.Empty(t, job.Step().Lanes)
				return
			}
			require.Equal(t, c.kind, job.Asked.Kind)
			require.Equal(t, c.lanes, job.LaneNames())
			for _, task := range job.Tasks { // A lost reply is searched for by these two.
				real, _ := pve.ParseUPID(task)
				spare, _ := pve.ParseUPID(job.Reply.IDToIssue)
				require.Equal(t, real.Type+" "+real.ID, spare.Type+" "+spare.ID)
			}
		})
	}
}

func TestALockTimeoutIsHiddenOnlyWhereARetryIsSafe(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for _, c := range lockingCalls {
		t.Run(fmt.Sprint(c.method, " ", c.path, " ", c.form), func(t *testing.T) {
			r, call := c.start(t)
			r.Sim.TimeOutAllocations("", 1)
			result := call()
			r.AwaitIdle()
			if c.retried {
				require.Equal(t, "OK", result)
				require.Len(t, r.Events(event.JobRetried), 1)
				require.Empty(t, r.Events(event.DiskOrphaned))
			} else {
				require.Empty(t, r.Events(event.JobRetried))
			}
		})
	}
}

func TestEveryWayOfMakingAGuestClaimsItsID(t *testing.T) {
	t.Parallel()
	r, vmBackup, ctBackup := furnished(t, rig.Options{})
	defer r.Sim.HoldTasks("qmclone")()
	root := r.Root(rig.Terraform)
	require.True(t, root.Clone(700, "").OK())
	for _, id := range []int{700, 600} { // one claimed, one a container's
		for path, forms := range map[string][]string{
			"qemu":          {"vmid=%d", "vmid=%d&archive=" + vmBackup},
			"lxc":           {"vmid=%d&ostemplate=" + osTemplate, "vmid=%d&restore=1&ostemplate=" + ctBackup},
			"lxc/600/clone": {"newid=%d"},
		} {
			for _, form := range forms {
				require.ErrorContains(t, root.Do(http.MethodPost, "nodes/pve1/"+path, fmt.Sprintf(form, id)),
					fmt.Sprintf("400 unable to create VM %d: config file already exists", id))
			}
		}
	}
	require.Len(t, r.Sim.Tasks(), 1)
}

func TestAContainerIsClonedOnceAtATime(t *testing.T) {
	t.Parallel()
	cloneTwice := func(r *rig.Rig, base string, secondArrived func()) *pve.Reply {
		root := r.Root(rig.Terraform).At(base)
		release := r.Sim.HoldCopies("")
		require.True(t, root.Do(http.MethodPost, "nodes/pve1/lxc/600/clone", "newid=700").OK())
		second := make(chan *pve.Reply, 1)
		go func() { second <- root.Do(http.MethodPost, "nodes/pve1/lxc/600/clone", "newid=701&storage=shared") }()
		if secondArrived == nil {
			defer release()
		} else {
			secondArrived()
			release()
		}
		return <-second
	}
	r, _, _ := furnished(t, rig.Options{})
	require.Equal(t, "OK", r.Root(rig.Terraform).Run(cloneTwice(r, r.URL(0), func() { r.AwaitEvents(event.JobQueued, 2) })))
	r, _, _ = furnished(t, rig.Options{})
	require.EqualError(t, cloneTwice(r, r.Sim.URL(), nil), "500 CT is locked (disk)")
}

func TestACallerWhoMayNotReadTheSourceGetsTheCautiousLane(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	token := r.Sim.AddToken("cloner@pve!t", false)
	for _, privilege := range []string{"VM.Clone", "VM.Allocate", "Datastore.AllocateSpace", "SDN.Use"} {
		r.Sim.Grant("cloner@pve", "/", privilege, true)
	}
	cloner := r.Caller(token, rig.Terraform)
	require.Equal(t, "OK", cloner.Run(cloner.Clone(200, "")))
	require.Equal(t, "pve1/*", r.Events(event.JobQueued)[0].Job.LaneNames())
}

func TestACloudInitDriveIsAddedAmidTwentyQueuedClones(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	addDrive := func(c rig.Caller) *pve.Reply {
		return c.Do(http.MethodPut, "nodes/pve1/qemu/502/config", "ide2=local-lvm:cloudinit")
	}
	r, _, _ := furnished(t, slowStorage())
	release := r.Sim.HoldTasks("qmclone")
	done := make(chan []error)
	go func() {
		done <- parallel(20, func(i int) error { _, err := pve.Decode[string](r.Root(rig.Terraform).Clone(200+i, "")); return err })
	}()
	r.AwaitEvents(event.JobQueued, 20)
	answer := make(chan *pve.Reply)
	go func() { answer <- addDrive(r.Root(rig.Terraform)) }()
	r.AwaitEvents(event.JobQueued, 21)
	require.True(t, r.Root(rig.Terraform).Do(http.MethodPut, "nodes/pve1/qemu/502/config", "cores=2").OK(), "other writes do not wait")
	release()
	require.JSONEq(t, `{"data":null}`, string((<-answer).Body))
	require.Equal(t, "qemu-config", r.AwaitEvents(event.JobStarted, 2)[1].Job.Asked.Kind)
	require.Empty(t, <-done)

	t.Run("fails without the proxy", func(t *testing.T) {
		r, _, _ := furnished(t, slowStorage())
		defer r.Sim.HoldLock("pve1", "local-lvm")()
		require.ErrorContains(t, addDrive(r.Root(rig.Terraform).At(r.Sim.URL())), "got timeout")
	})
}

func TestAConfigWriteGoesWithoutATurnWhenItsClientCannotWait(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r, _, _ := furnished(t, patientTurns)
	defer r.Sim.HoldTasks("qmclone")()
	require.True(t, r.Root(rig.Terraform).Clone(200, "").OK())
	reply := r.Root(rig.Ansible).Do(http.MethodPut, "nodes/pve1/qemu/502/config", "ide2=local-lvm:cloudinit")
	require.JSONEq(t, `{"data":null}`, string(reply.Body))
	require.GreaterOrEqual(t, r.AwaitEvents(event.JobDone, 1)[0].Wait, 2*time.Second)
}
