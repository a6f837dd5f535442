// Package rules says what pvegate does with each call, in one file for each. Start
// with the table below, then read clone.go.
//
// To govern another call:
//
//  1. Give it a file with a kind, like cloudinit.go. The plan names the privileges. Tasks
//     names Proxmox's type of task for it, or "" if it has none.
//  2. Leave out Judge and Repeatable, unless Proxmox's source shows that a failed call has
//     changed nothing. Without them the call waits for its guest, and is repeated only for want of quorum.
//     Without more in its plan, it also never passes another caller's job; usualTouch in job.go says how to allow that.
//  3. Add a row to the table, with the name from Tasks, and one to docs/reference.md.
//  4. Test it as test/e2e/order_test.go does. test/busy/guest_test.go lists calls that must never wait.
//
// This package is part of the pvegate program, and not a library: all that it
// exports is one table, of an internal type.
package rules

import (
	"net/http"

	"github.com/pvegate/pvegate/internal/engine"
)

const (
	get, post, put, del = http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete

	node = "nodes/{node}"
	vm   = node + "/qemu/{vmid}"
	ct   = node + "/lxc/{vmid}"
)

// Table has every call that pvegate does not simply pass through, and every client that it tells apart.
var Table = engine.Rules{Clients: clients, Routes: []engine.Route{
	{Method: get, Path: "cluster/nextid", Handle: nextID},
	{Method: get, Path: "cluster/options", Handle: datacenterOptions},

	{Method: get, Path: node + "/tasks/{upid}/status", Handle: taskStatus},
	{Method: get, Path: node + "/tasks/{upid}/log", Handle: taskLog},
	{Method: del, Path: node + "/tasks/{upid}", Handle: stopTask},
	{Method: get, Path: node + "/tasks", Handle: nodeTasks},
	{Method: get, Path: "cluster/tasks", Handle: clusterTasks},
	{Method: get, Path: "cluster/resources", Handle: resources},
	{Method: get, Path: node + "/qemu", Handle: nodeGuests},

	{Method: get, Path: vm + "/{what...}", Handle: readGuest, Review: guestNotFound},
	{Method: get, Path: ct + "/{what...}", Handle: readGuest, Review: guestNotFound},

	job(post, vm+"/clone", "qemu-clone", clone),
	job(post, ct+"/clone", "lxc-clone", clone),
	job(post, node+"/qemu", "qemu-create", create),
	job(post, node+"/lxc", "lxc-create", create),
	job(del, vm, "qemu-destroy", destroy),
	job(del, ct, "lxc-destroy", destroy),
	job(post, vm+"/template", "qemu-template", template),
	job(post, ct+"/template", "lxc-template", template),
	job(post, vm+"/migrate", "qemu-migrate", migrate),
	job(post, ct+"/migrate", "lxc-migrate", migrate),
	job(post, vm+"/remote_migrate", "qemu-remote-migrate", emigrate),
	job(post, ct+"/remote_migrate", "lxc-remote-migrate", emigrate),
	job(post, vm+"/mtunnel", "qemu-incoming", incoming),
	job(post, ct+"/mtunnel", "lxc-incoming", incoming),

	job(post, vm+"/status/start", "qemu-start", start),
	job(post, ct+"/status/start", "lxc-start", start),
	job(post, vm+"/status/resume", "qemu-resume", start),
	job(post, ct+"/status/resume", "lxc-resume", start),
	job(post, vm+"/status/stop", "qemu-stop", stop),
	job(post, ct+"/status/stop", "lxc-stop", stop),
	job(post, vm+"/status/reset", "qemu-reset", stop),
	job(post, vm+"/status/shutdown", "qemu-shutdown", shutdown),
	job(post, ct+"/status/shutdown", "lxc-shutdown", shutdown),
	job(post, vm+"/status/reboot", "qemu-reboot", shutdown),
	job(post, ct+"/status/reboot", "lxc-reboot", shutdown),
	job(post, vm+"/status/suspend", "qemu-suspend", suspend),
	job(post, ct+"/status/suspend", "lxc-suspend", suspend),

	job(post, vm+"/snapshot", "qemu-snapshot", snapshot),
	job(post, ct+"/snapshot", "lxc-snapshot", snapshot),
	job(del, vm+"/snapshot/{snapname}", "qemu-delete-snapshot", deleteSnapshot),
	job(del, ct+"/snapshot/{snapname}", "lxc-delete-snapshot", deleteSnapshot),
	job(post, vm+"/snapshot/{snapname}/rollback", "qemu-rollback", rollback),
	job(post, ct+"/snapshot/{snapname}/rollback", "lxc-rollback", rollback),
	job(put, vm+"/snapshot/{snapname}/config", "qemu-snapshot-config", describeSnapshot),
	job(put, ct+"/snapshot/{snapname}/config", "lxc-snapshot-config", describeSnapshot),
	job(post, node+"/vzdump", "backup", backup),

	job(put, vm+"/config", "qemu-config", config),
	job(post, vm+"/config", "qemu-config", config),
	job(put, vm+"/unlink", "qemu-config", config),
	job(put, ct+"/config", "lxc-config", config),
	job(put, vm+"/cloudinit", "qemu-cloudinit", cloudInit),
	job(post, vm+"/move_disk", "qemu-move-disk", move),
	job(post, ct+"/move_volume", "lxc-move-volume", move),
	job(put, vm+"/resize", "qemu-resize", resize),
	job(put, ct+"/resize", "lxc-resize", resize),

	job(post, vm+"/firewall/{what...}", "firewall", firewall),
	job(post, ct+"/firewall/{what...}", "firewall", firewall),
	job(put, vm+"/firewall/{what...}", "firewall", firewall),
	job(put, ct+"/firewall/{what...}", "firewall", firewall),
	job(del, vm+"/firewall/{what...}", "firewall", firewall),
	job(del, ct+"/firewall/{what...}", "firewall", firewall),

	job(put, "pools", "enrol", enrol),
	job(put, "pools/{poolid}", "enrol", enrol),
	job(post, "cluster/ha/resources", "enrol", enrol),
	job(post, "cluster/replication", "enrol", enrol),

	job(post, node+"/storage/{storage}/content", "volume-allocate", allocate),
	job(del, node+"/storage/{storage}/content/{volume...}", "volume-delete", free),
	streamed(job(post, node+"/storage/{storage}/upload", "file-upload", upload)),
	job(post, node+"/storage/{storage}/download-url", "file-download", upload),
}}
