package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
)

// callKind is one way to make a call that pvegate governs.
type callKind struct {
	name string
	// request is a method, a path and a form, and before is one that goes first. A path is under the first node unless it begins
	// with a slash. NEW stands for a free ID, OLD for that of a guest of the call's own, and BACKUP for that guest's backup.
	request, before string
	guest           pvesim.Guest
	// locks marks a call that takes a storage's lock.
	locks bool
	// free replaces the time that freeing a disk takes, unless it is zero.
	free time.Duration
}

const diskImage, rootImage = "local:import/a.qcow2", "local:vztmpl/a.tar.zst"

var (
	stoppedVM = pvesim.Guest{Config: map[string]string{"scsi0": "healthy:1"}}
	stoppedCT = pvesim.Guest{Container: true, Config: map[string]string{"rootfs": "healthy:1"}}
	runningVM = pvesim.Guest{Running: true, Config: stoppedVM.Config}

	migration   = callKind{name: "migrations of local disks", request: "POST qemu/OLD/migrate target=pve2", guest: stoppedVM}
	linkedClone = callKind{name: "linked clones", request: "POST qemu/9000/clone newid=NEW"}
	restore     = callKind{name: "restores", request: "POST qemu vmid=NEW&storage=healthy&archive=BACKUP", guest: stoppedVM, locks: true}
)

func vmWith(key, value string) pvesim.Guest {
	return pvesim.Guest{Config: map[string]string{key: value}}
}

// callKinds has every call that pvegate governs, but for those of a migration from another cluster, which the simulator lacks.
func callKinds() []callKind {
	const rule = "type=in&action=ACCEPT"
	kinds := []callKind{
		{name: "full clones", request: "POST qemu/9000/clone newid=NEW&full=1"},
		linkedClone,
		{name: "container creates", request: "POST lxc vmid=NEW&storage=healthy&ostemplate=" + rootImage, locks: true},
		// Proxmox lets only one clone at a time copy a container.
		{name: "container clones, each of its own source", request: "POST lxc/OLD/clone newid=NEW", guest: stoppedCT, locks: true},
		{name: "container clones to ZFS", request: "POST lxc/OLD/clone newid=NEW&storage=zfs", guest: stoppedCT},
		{name: "VM creates", request: "POST qemu vmid=NEW&scsi0=healthy:1"},
		{name: "VM creates with import-from", request: "POST qemu vmid=NEW&scsi0=healthy:0,import-from%3D" + diskImage, locks: true},
		restore,
		{name: "container restores", request: "POST lxc vmid=NEW&storage=healthy&restore=1&ostemplate=BACKUP", guest: stoppedCT},
		{name: "moves", request: "POST qemu/OLD/move_disk disk=scsi0&storage=healthy&delete=1", guest: vmWith("scsi0", "other:1"), locks: true},
		{name: "container moves", request: "POST lxc/OLD/move_volume volume=rootfs&storage=other&delete=1", guest: stoppedCT},
		{name: "container moves to ZFS", request: "POST lxc/OLD/move_volume volume=rootfs&storage=zfs&delete=1", guest: stoppedCT},
		{name: "snapshots with RAM", request: "POST qemu/OLD/snapshot snapname=before&vmstate=1", guest: runningVM, locks: true},
		{name: "volume allocations", request: "POST storage/healthy/content vmid=OLD&filename=vm-OLD-disk-7&size=1G", locks: true},
		{name: "destroys, 0.1 s to free a disk", request: "DELETE qemu/OLD", guest: stoppedVM, locks: true},
		{name: "destroys, 1 s to free a disk", request: "DELETE qemu/OLD", guest: stoppedVM, locks: true, free: time.Second},
		{name: "container destroys", request: "DELETE lxc/OLD", guest: stoppedCT},
		migration,
		{name: "live migrations of local disks", request: "POST qemu/OLD/migrate target=pve2&online=1&with-local-disks=1", guest: runningVM},
		{name: "container migrations", request: "POST lxc/OLD/migrate target=pve2", guest: stoppedCT},
		{name: "resets", request: "POST qemu/OLD/status/reset", guest: runningVM},
		{name: "hibernations", request: "POST qemu/OLD/status/suspend todisk=1", guest: runningVM},
		{name: "resizes", request: "PUT qemu/OLD/resize disk=scsi0&size=2G", guest: stoppedVM},
		{name: "container resizes", request: "PUT lxc/OLD/resize disk=rootfs&size=2G", guest: stoppedCT},
		{name: "config writes with a task", request: "POST qemu/OLD/config cores=2"},
		{name: "config writes that add a disk", request: "POST qemu/OLD/config scsi1=healthy:1", guest: stoppedVM},
		{name: "unlinks", request: "PUT qemu/OLD/unlink idlist=scsi0&force=1", guest: stoppedVM},
		{name: "cloud-init rewrites", request: "PUT qemu/OLD/cloudinit", guest: vmWith("ide2", "healthy:cloudinit")},
		{name: "backups", request: "POST vzdump vmid=OLD&storage=local", guest: stoppedVM},
		{name: "bulk starts", request: "POST startall vms=OLD&force=1"},
		{name: "bulk stops", request: "POST stopall vms=OLD", guest: runningVM},
		{name: "bulk suspends", request: "POST suspendall vms=OLD", guest: runningVM},
		{name: "bulk migrations", request: "POST migrateall vms=OLD&target=pve2&max-workers=1"},
		{name: "network reloads", request: "PUT network"},
		{name: "SDN locks", request: "POST /cluster/sdn/lock"},
		{name: "ACL writes", request: "PUT /access/acl path=/vms/OLD&roles=PVEAuditor&users=root@pam"},
		{name: "pool creates", request: "POST /pools poolid=pOLD"},
		{name: "pool deletes", request: "DELETE /pools?poolid=pOLD", before: "POST /pools poolid=pOLD"},
		{name: "pool deletes by path", request: "DELETE /pools/pOLD", before: "POST /pools poolid=pOLD"},
		{name: "additions to a pool", request: "PUT /pools poolid=pOLD&vms=OLD", before: "POST /pools poolid=pOLD"},
		{name: "additions to a pool by path", request: "PUT /pools/pOLD vms=OLD", before: "POST /pools poolid=pOLD"},
		{name: "additions to HA", request: "POST /cluster/ha/resources sid=vm:OLD&state=stopped"},
		{name: "additions to replication", request: "POST /cluster/replication id=OLD-0&type=local&target=pve2", guest: vmWith("scsi0", "zfs:1")},
		{name: "volume deletes", request: "DELETE storage/other/content/vm-OLD-disk-7", before: "POST storage/other/content vmid=OLD&filename=vm-OLD-disk-7&size=1G"},
		{name: "uploads", request: "POST storage/local/upload OLD.iso"},
		{name: "downloads", request: "POST storage/local/download-url content=iso&filename=OLD.iso&url=http://127.0.0.1/a.iso"},
	}
	for guestType, stopped := range map[string]pvesim.Guest{pve.QEMU: stoppedVM, pve.LXC: stoppedCT} {
		running := stopped
		running.Running = true
		for _, k := range []callKind{
			{name: "conversions to a template", request: "POST GUEST/template", guest: stopped},
			{name: "migrations to another cluster", request: "POST GUEST/remote_migrate target-endpoint=host%3Dfar&target-storage=healthy&target-bridge=vmbr0", guest: stopped},
			{name: "starts", request: "POST GUEST/status/start", guest: stopped},
			{name: "stops", request: "POST GUEST/status/stop", guest: running},
			{name: "shutdowns", request: "POST GUEST/status/shutdown", guest: running},
			{name: "reboots", request: "POST GUEST/status/reboot", guest: running},
			{name: "suspends", request: "POST GUEST/status/suspend", guest: running},
			{name: "resumes", request: "POST GUEST/status/resume", before: "POST GUEST/status/suspend", guest: running},
			{name: "snapshots", request: "POST GUEST/snapshot snapname=one", guest: stopped},
			{name: "snapshot deletes", request: "DELETE GUEST/snapshot/one", before: "POST GUEST/snapshot snapname=one", guest: stopped},
			{name: "rollbacks", request: "POST GUEST/snapshot/one/rollback", before: "POST GUEST/snapshot snapname=one", guest: stopped},
			{name: "snapshot descriptions", request: "PUT GUEST/snapshot/one/config description=a", before: "POST GUEST/snapshot snapname=one", guest: stopped},
			{name: "config writes", request: "PUT GUEST/config cores=2", guest: stopped},
			{name: "new firewall rules", request: "POST GUEST/firewall/rules " + rule, guest: stopped},
			{name: "firewall options", request: "PUT GUEST/firewall/options enable=1", guest: stopped},
			{name: "deleted firewall rules", request: "DELETE GUEST/firewall/rules/0", before: "POST GUEST/firewall/rules " + rule, guest: stopped},
		} {
			k.name += " (" + guestType + ")"
			k.request, k.before = strings.Replace(k.request, "GUEST", guestType+"/OLD", 1), strings.Replace(k.before, "GUEST", guestType+"/OLD", 1)
			kinds = append(kinds, k)
		}
	}
	return kinds
}

// work is n such calls on the healthy storage, each with a guest of its own.
func (k callKind) work(n int) work {
	w := work{timings: pvesim.Real(), storage: healthy, n: n}
	w.makesGuests = strings.Contains(k.request, "NEW") && !strings.Contains(k.request, "BACKUP") // A restore that fails leaves one too.
	w.leavesVolumes = strings.Contains(k.request, "/content ")
	w.timings.Free = cmp.Or(k.free, w.timings.Free)
	w.seed = func(sim *cluster, i int) string {
		if i == 0 {
			sim.AddFile(node, diskImage, 1<<30)
			sim.AddFile(node, rootImage, 1<<27)
		}
		guest := k.guest
		guest.VMID = 2*firstID + i
		sim.AddGuest(guest)
		return sim.AddBackup(guest.VMID, "local")
	}
	w.start = func(ctx context.Context, c *client, i int, backup string) (string, error) {
		return c.start(ctx, fillIn(k.request, i, backup))
	}
	if k.before != "" {
		w.prepare = func(ctx context.Context, c *client, i int) (string, error) {
			return c.start(ctx, fillIn(k.before, i, ""))
		}
	}
	return w
}

func fillIn(request string, i int, backup string) string {
	return strings.NewReplacer("NEW", fmt.Sprint(firstID+i), "OLD", fmt.Sprint(2*firstID+i), "BACKUP", backup).Replace(request)
}

// splitRequest takes a callKind's request apart.
func splitRequest(request, onNode string) (method, path, form string) {
	method, path, _ = strings.Cut(request, " ")
	path, form, _ = strings.Cut(path, " ")
	if fromRoot, found := strings.CutPrefix(path, "/"); found {
		return method, fromRoot, form
	}
	return method, "nodes/" + onNode + "/" + path, form
}

// start sends a callKind's request, and returns its task if it has one. A refusal for a busy lock counts as a failed task.
func (c *client) start(ctx context.Context, request string) (upid string, err error) {
	method, path, form := splitRequest(request, c.node)
	if strings.HasSuffix(path, "/upload") {
		return c.startUpload(ctx, form, 1<<10)
	}
	upid, err = call[string](ctx, c, method, path, form)
	if err != nil && strings.Contains(err.Error(), " lock") {
		return "", taskError(err.Error())
	} else if !strings.HasPrefix(upid, "UPID:") {
		return "", err
	}
	return upid, err
}
