// Package pvesim simulates the Proxmox VE 9.2 API of a small cluster, for the tests, the
// demo and the benchmarks. It is the oracle that pvegate is tested against, so it imports
// nothing else from pvegate and reads requests with its own code.
//
// One mutex guards the whole cluster. Handlers and tasks run holding it and let
// go only while they wait (see proc), so each reads as one sequential process.
//
// # What it models
//
//   - HTTP: errors in the reason phrase, all six reply formats, Proxmox's reading of paths and
//     parameters, its size limits, its idle close and its doubled Connection header.
//   - Processes: three pvedaemon workers for each node, and relaying between nodes. A call that
//     waits for a lock keeps its worker, as does a listing of file storage.
//   - Access: passwords, tickets, CSRF, tokens with privilege separation, ACLs and pools.
//   - Quorum: a node without it answers from its last view, and refuses or fails writes.
//   - IDs: the gap between a clone's reply and its config, and the lag of /cluster/resources.
//   - Locks: a queued one for local storage, a polled one for shared storage, and each guest's
//     lock file and config lock, with their timeouts and texts.
//   - Disks: allocation under the lock and copying outside it, optionally with bandwidth that
//     some number of copies saturate, and limited space. A clean-up that fails leaves orphans.
//   - Other nodes: clones with a target, and migrations, by the type of each storage and the
//     format of each disk. A live migration is abridged.
//   - HA: resources, the tasks that only file a request, the manager's states, and the work
//     that follows as root's tasks. A start that fails is repeated, and then tried on another node.
//   - The cluster's locks on HA, SDN, and pools and ACLs. The calls for all guests of a node.
//   - Files: an upload or download is answered before its task puts the file in place, and takes no lock.
//   - Firewalls: each VMID's file, which a clone replaces and a destroy removes.
//   - Calls: those that routes.go adds. Any other gets 501.
//
// # How far to trust it
//
// HTTP, authentication, IDs, VM clones and the lock errors follow exchanges recorded from
// Proxmox's own API code, on one node with directory storage. The logs of creates, clones, resizes, moves,
// offline migrations and destroys follow those recorded on LVM-thin, ZFS and Ceph (docs/storage.md).
// The rest follows a reading of Proxmox's source, and its task logs are abridged. What LVM, ZFS,
// Ceph or qemu-img say of a full storage has not been checked against those tools. Proxmox's timeouts
// are the real ones. The times for work, such as allocating and copying, are settings and not measurements.
//
// # What it does not model
//
//   - Scheduled backups, HA's rules and fencing, the runs of replication jobs, groups,
//     two-factor login and the web UI.
//   - The firewalls of the cluster and its nodes, a firewall file in a backup, and the checks of addresses and ports.
//   - Pending changes: an option applies at once, and most values are stored unchecked.
//   - Data. A disk has only a size, which counts in full even on thin storage, and a copy takes
//     the same time at any size. An upload keeps only its size and SHA-256, and appears whole
//     at the end of its task. A download fetches nothing.
//   - The loss of quorum for options and task lists.
//   - Network and SDN configuration: only a reload's task and the SDN lock exist.
//   - The other cluster of a remote migration, which accepts everything. Startup delays.
//   - A node's crash. A node that is down cannot be reached, but its tasks go on.
//   - The kernel's choice among the waiters for a lock file. Here the first to come is served first.
package pvesim
