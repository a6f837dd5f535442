package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
)

// callKind is a call that takes a storage's lock. In its path and form NEW stands for a free ID,
// OLD for that of a guest of its own like the one given, and BACKUP for that guest's backup.
type callKind struct {
	name, method, path, form string
	guest                    pvesim.Guest
	// free replaces the time that freeing a disk takes, unless it is zero.
	free time.Duration
}

const diskImage, rootImage = "local:import/a.qcow2", "local:vztmpl/a.tar.zst"

var (
	vmOnHealthy = pvesim.Guest{Config: map[string]string{"scsi0": "healthy:1"}}

	callKinds = []callKind{
		{name: "container creates", path: "lxc", form: "vmid=NEW&storage=healthy&ostemplate=" + rootImage},
		// Proxmox lets only one clone at a time copy a container.
		{name: "container clones, each of its own source", path: "lxc/OLD/clone", form: "newid=NEW", guest: pvesim.Guest{Container: true, Config: map[string]string{"rootfs": "healthy:1"}}},
		{name: "VM creates with import-from", path: "qemu", form: "vmid=NEW&scsi0=healthy:0,import-from%3D" + diskImage},
		{name: "restores", path: "qemu", form: "vmid=NEW&storage=healthy&archive=BACKUP", guest: vmOnHealthy},
		{name: "moves", path: "qemu/OLD/move_disk", form: "disk=scsi0&storage=healthy&delete=1", guest: pvesim.Guest{Config: map[string]string{"scsi0": "other:1"}}},
		{name: "snapshots with RAM", path: "qemu/OLD/snapshot", form: "snapname=before&vmstate=1", guest: pvesim.Guest{Running: true, Config: vmOnHealthy.Config}},
		{name: "volume allocations", path: "storage/healthy/content", form: "vmid=OLD&filename=vm-OLD-disk-7&size=1G"},
		{name: "destroys, 0.1 s to free a disk", method: http.MethodDelete, path: "qemu/OLD", guest: vmOnHealthy},
		{name: "destroys, 1 s to free a disk", method: http.MethodDelete, path: "qemu/OLD", guest: vmOnHealthy, free: time.Second},
	}
)

// calls compares ten and forty of each kind of call with direct runs, on the healthy storage.
func (l *lab) calls(ctx context.Context) ([]line, error) {
	var scenes []scene
	for _, kind := range callKinds {
		for _, n := range []int{10, 40} {
			scenes = append(scenes, scene{10*time.Second + time.Duration(len(scenes))*6*time.Second, func() (line, error) {
				r, err := l.race(ctx, kind.work(n), slices.Compact([]int{2, 5, 10, max(n/2, 10), n})...)
				return line{
					work: fmt.Sprint(n, " ", kind.name), pvegate: r.gated.String(), beside: r.controls(), ratio: fmt.Sprintf("%.2fx best direct", r.toBest()),
					target: "no failure; at most 1.1x", met: r.gated.failed == 0 && r.toBest() <= 1.1,
				}, err
			}})
		}
	}
	return play(ctx, scenes)
}

func (k callKind) work(n int) work {
	w := work{timings: pvesim.Real(), storage: healthy, n: n}
	w.makesGuests = strings.Contains(k.form, "NEW") && !strings.Contains(k.form, "BACKUP") // A restore that fails leaves one too.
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
		fill := strings.NewReplacer("NEW", fmt.Sprint(firstID+i), "OLD", fmt.Sprint(2*firstID+i), "BACKUP", backup).Replace
		result, err := call[string](ctx, c, cmp.Or(k.method, http.MethodPost), "nodes/"+node+"/"+fill(k.path), fill(k.form))
		if err != nil && pve.StorageTimeout(err.Error()) != "" {
			return "", taskError(err.Error())
		} else if !strings.HasPrefix(result, "UPID:") {
			return "", err
		}
		return result, err
	}
	return w
}
