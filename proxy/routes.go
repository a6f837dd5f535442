package proxy

import (
	"net/http"

	"github.com/pvegate/pvegate/internal/pve"
)

// A route is a call that pvegate does not simply pass through. Everything that
// is not in these two tables goes to Proxmox untouched.
type route struct {
	method string
	// path has {node}, {vmid} and {name} for one segment, and {name...} for the rest.
	path string
	// handle returns the answer, or errPass to leave the call to Proxmox.
	handle func(*exchange) (*pve.Reply, error)
	job    *jobKind
}

// A jobKind is a call that claims an ID or takes a storage lock.
type jobKind struct {
	name string
	// task is the type of Proxmox's task. A call without one is done when it answers.
	task string
	// plan works out the job's claim and lanes, and whether it may be retried.
	plan func(*plan) error
	// claims, lanes and retry say the same for the manual.
	claims, lanes, retry string
}

const (
	get, post, put, del = http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete

	vm = "nodes/{node}/qemu/{vmid}"
	ct = "nodes/{node}/lxc/{vmid}"
)

// jobRoutes are the calls that become jobs.
var jobRoutes = []route{
	job(post, vm+"/clone", jobKind{"qemu-clone", "qmclone", planClone,
		"`newid`", "each new disk's storage; a running source", "yes"}),
	job(post, ct+"/clone", jobKind{"lxc-clone", "vzclone", planClone,
		"`newid`", "each new volume's storage; the source", "yes"}),
	job(post, "nodes/{node}/qemu", jobKind{"qemu-create", "qmcreate", planCreate,
		"`vmid`", "each new disk's storage", "a create, not a restore"}),
	job(post, "nodes/{node}/lxc", jobKind{"lxc-create", "vzcreate", planCreate,
		"`vmid`", "each new volume's storage", "unless it overwrites"}),
	job(del, vm, jobKind{"qemu-destroy", "qmdestroy", planDestroy,
		"", "each disk's storage (short)", "no"}),
	job(del, ct, jobKind{"lxc-destroy", "vzdestroy", planDestroy,
		"", "each volume's storage (short)", "no"}),
	job(post, vm+"/move_disk", jobKind{"qemu-move-disk", "qmmove", planMove,
		"", "the target storage; with `delete`, the old one too", "yes"}),
	job(post, ct+"/move_volume", jobKind{"lxc-move-volume", "move_volume", planMove,
		"", "the target storage; with `delete`, the old one too", "yes"}),
	job(post, vm+"/template", jobKind{"qemu-template", "qmtemplate", planTemplate,
		"", "each disk's storage (short)", "no"}),
	job(post, ct+"/template", jobKind{"lxc-template", "vztemplate", planTemplate,
		"", "each volume's storage (held)", "no"}),
	job(post, vm+"/migrate", jobKind{"qemu-migrate", "qmigrate", planMigrate,
		"", "where local disks land", "no"}),
	job(post, ct+"/migrate", jobKind{"lxc-migrate", "vzmigrate", planMigrate,
		"", "where local volumes land", "no"}),
	job(put, vm+"/resize", jobKind{"qemu-resize", "resize", planResize,
		"", "the disk's storage, on LVM (held)", "yes"}),
	job(put, ct+"/resize", jobKind{"lxc-resize", "resize", planResize,
		"", "the volume's storage, on LVM (held)", "yes"}),
	job(put, vm+"/config", jobKind{"qemu-config", "", planConfig,
		"", "where it allocates or frees a disk (held)", "with one such disk and no `digest`"}),
	job(post, vm+"/config", jobKind{"qemu-config", "qmconfig", planConfig,
		"", "where it allocates or frees a disk (held)", "with one such disk and no `digest`"}),
	job(put, vm+"/unlink", jobKind{"qemu-config", "", planConfig,
		"", "where it frees a disk (held)", "with one such disk"}),
	job(put, ct+"/config", jobKind{"lxc-config", "", planConfig,
		"", "where it allocates or frees a volume (held)", "no"}),
	job(post, "nodes/{node}/storage/{storage}/content", jobKind{"volume-allocate", "", planAllocate,
		"", "the storage (held)", "yes"}),
	job(del, "nodes/{node}/storage/{storage}/content/{volume...}", jobKind{"volume-delete", "imgdel", planFree,
		"", "the storage, for a guest's disk (short)", "yes"}),
}

// otherRoutes are the calls that pvegate answers or looks at without queueing them.
var otherRoutes = []route{
	{method: get, path: "cluster/nextid", handle: (*exchange).nextID},

	{method: get, path: "nodes/{node}/tasks/{upid}/status", handle: (*exchange).taskStatus},
	{method: get, path: "nodes/{node}/tasks/{upid}/log", handle: (*exchange).taskLog},
	{method: del, path: "nodes/{node}/tasks/{upid}", handle: (*exchange).stopTask},
	{method: get, path: "nodes/{node}/tasks", handle: (*exchange).taskList},

	{method: get, path: vm + "/{what...}", handle: (*exchange).readGuest},
	{method: get, path: ct + "/{what...}", handle: (*exchange).readGuest},
	{method: post, path: vm + "/status/stop", handle: (*exchange).stopGuest},
	{method: post, path: ct + "/status/stop", handle: (*exchange).stopGuest},
	{method: post, path: vm + "/status/shutdown", handle: (*exchange).stopGuest},
	{method: post, path: ct + "/status/shutdown", handle: (*exchange).stopGuest},
}

func job(method, path string, kind jobKind) route {
	return route{method: method, path: path, handle: (*exchange).submit, job: &kind}
}
