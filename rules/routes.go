// Package rules says what pvegate does with each call, in one file for each. Start
// with the table below, then read clone.go.
//
// To govern another call, follow "Govern another call" in docs/how-it-works.md.
// Such a call waits for its guest, passes no other caller's job, and is repeated only for want of quorum.
// Add Judge or Step.Repeatable only if Proxmox's source shows that a failed call has changed nothing.
// To let it pass the jobs that it does not harm, call plan.changes; see usualTouch in job.go.
//
// This package is part of the pvegate program, and not a library: all that it
// exports is one table, of an internal type.
package rules

import (
	"net/http"

	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/rules/reads"
)

const (
	get, post, put, del = http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete

	node = "nodes/{node}"
	vm   = node + "/qemu/{vmid}"
	ct   = node + "/lxc/{vmid}"
)

// Table has every call that pvegate does not simply pass through, and every client that it tells apart.
var Table = engine.Rules{Clients: clients, Routes: []engine.Route{
	{Method: get, Path: "cluster/nextid", Handle: reads.NextID},
	{Method: get, Path: "cluster/options", Handle: reads.DatacenterOptions},

	{Method: get, Path: node + "/tasks/{upid}/status", Handle: reads.TaskStatus},
	{Method: get, Path: node + "/tasks/{upid}/log", Handle: reads.TaskLog},
	{Method: del, Path: node + "/tasks/{upid}", Handle: reads.StopTask},
	{Method: get, Path: node + "/tasks", Handle: reads.NodeTasks, Corrects: true},
	{Method: get, Path: "cluster/tasks", Handle: reads.ClusterTasks, Corrects: true},
	{Method: get, Path: "cluster/resources", Handle: reads.Resources, Corrects: true},
	{Method: get, Path: node + "/qemu", Handle: reads.NodeGuests},

	{Method: get, Path: vm + "/{what...}", Handle: reads.Guest, Review: reads.GuestNotFound},
	{Method: get, Path: ct + "/{what...}", Handle: reads.Guest, Review: reads.GuestNotFound},

	write(post, vm+"/clone", "qemu-clone", clone),
	write(post, ct+"/clone", "lxc-clone", clone),
	write(post, node+"/qemu", "qemu-create", create),
	write(post, node+"/lxc", "lxc-create", create),
	write(del, vm, "qemu-destroy", destroy),
	write(del, ct, "lxc-destroy", destroy),
	write(post, vm+"/template", "qemu-template", template),
	write(post, ct+"/template", "lxc-template", template),
	write(post, vm+"/migrate", "qemu-migrate", migrate),
	write(post, ct+"/migrate", "lxc-migrate", migrate),
	write(post, vm+"/remote_migrate", "qemu-remote-migrate", emigrate),
	write(post, ct+"/remote_migrate", "lxc-remote-migrate", emigrate),
	write(post, vm+"/mtunnel", "qemu-incoming", incoming),
	write(post, ct+"/mtunnel", "lxc-incoming", incoming),

	write(post, vm+"/status/start", "qemu-start", start),
	write(post, ct+"/status/start", "lxc-start", start),
	write(post, vm+"/status/resume", "qemu-resume", start),
	write(post, ct+"/status/resume", "lxc-resume", start),
	write(post, vm+"/status/stop", "qemu-stop", stop),
	write(post, ct+"/status/stop", "lxc-stop", stop),
	write(post, vm+"/status/reset", "qemu-reset", stop),
	write(post, vm+"/status/shutdown", "qemu-shutdown", shutdown),
	write(post, ct+"/status/shutdown", "lxc-shutdown", shutdown),
	write(post, vm+"/status/reboot", "qemu-reboot", shutdown),
	write(post, ct+"/status/reboot", "lxc-reboot", shutdown),
	write(post, vm+"/status/suspend", "qemu-suspend", suspend),
	write(post, ct+"/status/suspend", "lxc-suspend", suspend),

	write(post, vm+"/snapshot", "qemu-snapshot", snapshot),
	write(post, ct+"/snapshot", "lxc-snapshot", snapshot),
	write(del, vm+"/snapshot/{snapname}", "qemu-delete-snapshot", deleteSnapshot),
	write(del, ct+"/snapshot/{snapname}", "lxc-delete-snapshot", deleteSnapshot),
	write(post, vm+"/snapshot/{snapname}/rollback", "qemu-rollback", rollback),
	write(post, ct+"/snapshot/{snapname}/rollback", "lxc-rollback", rollback),
	write(put, vm+"/snapshot/{snapname}/config", "qemu-snapshot-config", describeSnapshot),
	write(put, ct+"/snapshot/{snapname}/config", "lxc-snapshot-config", describeSnapshot),
	write(post, node+"/vzdump", "backup", backup),

	write(put, vm+"/config", "qemu-config", config),
	write(post, vm+"/config", "qemu-config", config),
	write(put, vm+"/unlink", "qemu-config", config),
	write(put, ct+"/config", "lxc-config", config),
	write(put, vm+"/cloudinit", "qemu-cloudinit", cloudInit),
	write(post, vm+"/move_disk", "qemu-move-disk", move),
	write(post, ct+"/move_volume", "lxc-move-volume", move),
	write(put, vm+"/resize", "qemu-resize", resize),
	write(put, ct+"/resize", "lxc-resize", resize),

	write(post, vm+"/firewall/{what...}", "firewall", firewall),
	write(post, ct+"/firewall/{what...}", "firewall", firewall),
	write(put, vm+"/firewall/{what...}", "firewall", firewall),
	write(put, ct+"/firewall/{what...}", "firewall", firewall),
	write(del, vm+"/firewall/{what...}", "firewall", firewall),
	write(del, ct+"/firewall/{what...}", "firewall", firewall),

	write(post, node+"/startall", "start-all", bulk),
	write(post, node+"/stopall", "stop-all", bulk),
	write(post, node+"/suspendall", "suspend-all", bulk),
	write(post, node+"/migrateall", "migrate-all", bulk),

	write(put, node+"/network", "network-reload", reloadNetwork),
	repeatedOn(sdnLocked, write(post, "cluster/sdn/lock", "sdn-lock", unqueued)),
	repeatedOn(usersLocked, write(put, "access/acl", "access", unqueued)),
	repeatedOn(usersLocked, write(post, "pools", "access", unqueued)),
	repeatedOn(usersLocked, write(del, "pools", "access", unqueued)),
	repeatedOn(usersLocked, write(del, "pools/{poolid}", "access", unqueued)),

	repeatedOn(usersLocked, write(put, "pools", "enrol", enrol)),
	repeatedOn(usersLocked, write(put, "pools/{poolid}", "enrol", enrol)),
	write(post, "cluster/ha/resources", "enrol", enrol),
	write(post, "cluster/replication", "enrol", enrol),

	write(post, node+"/storage/{storage}/content", "volume-allocate", allocate),
	write(del, node+"/storage/{storage}/content/{volume...}", "volume-delete", free),
	streamed(write(post, node+"/storage/{storage}/upload", "file-upload", upload)),
	write(post, node+"/storage/{storage}/download-url", "file-download", upload),
}}
