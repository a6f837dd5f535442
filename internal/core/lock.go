package core

import (
	"slices"
	"strconv"
	"strings"
)

// AnyStorage stands for all that a node can reach, when a job's storages are not known.
const AnyStorage = "*"

// Lane is a place where work queues: a node's local storage, a shared storage
// (no Node), or a guest that can be copied only once at a time.
type Lane struct {
	Node    string `json:"node,omitempty"`
	Storage string `json:"storage,omitempty"`
	Guest   int    `json:"guest,omitempty"`
}

func (l Lane) String() string {
	if l.Guest != 0 {
		return "guest " + strconv.Itoa(l.Guest)
	}
	return strings.Trim(l.Node+"/"+l.Storage, "/")
}

// covers reports whether l is a node's AnyStorage, and other a storage that the node may reach.
// That includes another node's AnyStorage, since both may stand for one shared storage.
func (l Lane) covers(other Lane) bool {
	return l.Storage == AnyStorage && (other.Node == l.Node || other.Node == "" || other.Storage == AnyStorage)
}

// Lock names one thing that jobs take turns at. The functions below make them.
type Lock struct {
	Kind LockKind `json:"kind"`
	Lane
	// File is the last part of a volume's name.
	File string `json:"file,omitempty"`
}

// LockKind decides how many jobs may share a lock, and for how long they keep it.
type LockKind string

const (
	idKind      LockKind = "id"
	nodeKind    LockKind = "node"
	guestKind   LockKind = "guest"
	fileKind    LockKind = "file"
	sourceKind  LockKind = "source"
	roomKind    LockKind = "room"
	copyKind    LockKind = "copy"
	storageKind LockKind = "storage"
	workerKind  LockKind = "worker"
	teamKind    LockKind = "team"
)

// lockOrder is the order in which a job lines up for its locks. It keeps its place
// only in the first kind that it cannot get, so that a job which waits for its
// guest or for a copy to end keeps nobody from the storage.
var lockOrder = []LockKind{nodeKind, guestKind, fileKind, sourceKind, roomKind, copyKind, storageKind, workerKind}

// IDLock keeps an ID from being offered, or a caller from its guest. No job waits
// for it: a claim that meets a holder is refused, so that its client can take another ID.
func IDLock(vmid int) Lock { return Lock{Kind: idKind, Lane: Lane{Guest: vmid}} }

// NodeLock is shared by all jobs on a node. Only the node's own trouble closes it.
func NodeLock(node string) Lock { return Lock{Kind: nodeKind, Lane: Lane{Node: node}} }

// GuestLock is granted in the order that order.go describes, and kept until the job has ended.
// A write takes it alone, and jobs that only read the guest share it.
func GuestLock(vmid int) Lock { return Lock{Kind: guestKind, Lane: Lane{Guest: vmid}} }

// FileLock is the same for a file or volume on a storage.
func FileLock(storage Lane, name string) Lock { return Lock{Kind: fileKind, Lane: storage, File: name} }

// SourceLock is taken alone by each job that copies a guest which Proxmox locks meanwhile.
func SourceLock(vmid int) Lock { return Lock{Kind: sourceKind, Lane: Lane{Guest: vmid}} }

// RoomLock is shared by the jobs that wait for room on a full storage, where others would fail.
func RoomLock(storage Lane) Lock { return Lock{Kind: roomKind, Lane: storage} }

// WorkerLock is taken by the calls that Proxmox runs in one of a node's three
// workers, and that may wait there for a lock. One worker is left for all other clients.
func WorkerLock(node string) Lock { return Lock{Kind: workerKind, Lane: Lane{Node: node}} }

// CopyLock is shared, up to the storage's copy cap, by the jobs that copy to it.
func CopyLock(storage Lane) Lock { return Lock{Kind: copyKind, Lane: storage} }

// StorageLock is held while Proxmox holds its own lock on the storage. That time is
// a job's turn: all of its task if it copies nothing, and else each allocation.
func StorageLock(storage Lane) Lock { return Lock{Kind: storageKind, Lane: storage} }

func (l Lock) String() string {
	if l.Guest != 0 {
		return string(l.Kind) + "/" + strconv.Itoa(l.Guest)
	}
	if l.File != "" {
		return string(l.Kind) + "/" + l.Lane.String() + "/" + l.File
	}
	return string(l.Kind) + "/" + l.Lane.String()
}

// overlaps reports whether two locks may be the same one in Proxmox.
func (l Lock) overlaps(other Lock) bool {
	return l == other || (l.Kind == storageKind && other.Kind == storageKind && (l.covers(other.Lane) || other.covers(l.Lane)))
}

// ordered reports whether the lock is granted in order of arrival.
func (l Lock) ordered() bool { return l.Kind == guestKind || l.Kind == fileKind }

// counted reports whether the lock has a capacity, and a line in which callers take turns.
func (l Lock) counted() bool {
	return l.Kind != nodeKind && !l.ordered() && l.Kind != roomKind && l.Kind != teamKind
}

// Need is a job's request for a lock.
type Need struct {
	Lock
	// Alone means that the job shares the lock with no other.
	Alone bool `json:"alone,omitempty"`
}

// The ways in which a job can take a lock. How many may share one depends on its kind.
const (
	Exclusive = true
	Shared    = false
)

// Take adds a lock to those that a job needs.
func (r *Request) Take(lock Lock, alone bool) {
	at, found := slices.BinarySearchFunc(r.Locks, lock, func(have Need, lock Lock) int {
		if have.Kind != lock.Kind {
			return slices.Index(lockOrder, have.Kind) - slices.Index(lockOrder, lock.Kind)
		}
		return strings.Compare(have.String(), lock.String())
	})
	need, rest := Need{lock, alone}, r.Locks[at:]
	if found {
		need.Alone, rest = alone || rest[0].Alone, rest[1:]
	}
	// The list is made anew, as a stored job may share it, and with no room to spare, as thousands are kept.
	r.Locks = slices.Concat(r.Locks[:at], []Need{need}, rest)
	if (lock.Kind == storageKind || lock.Kind == sourceKind) && !slices.Contains(r.Lanes, lock.Lane) {
		r.Lanes = append(slices.Clone(r.Lanes), lock.Lane)
		slices.SortFunc(r.Lanes, func(a, b Lane) int { return strings.Compare(a.String(), b.String()) })
	}
}

// Guests lists the guests whose locks the job needs.
func (r *Request) Guests() (vmids []int) {
	for _, need := range r.Locks {
		if need.Kind == guestKind {
			vmids = append(vmids, need.Guest)
		}
	}
	return vmids
}

// Copies reports whether the job copies data, which Proxmox does outside the storage's lock.
func (r *Request) Copies() bool {
	return slices.ContainsFunc(r.Locks, func(n Need) bool { return n.Kind == copyKind })
}

// MayUse reports whether a storage is, or may be, one of the job's.
func (r *Request) MayUse(storage string) bool {
	return slices.ContainsFunc(r.Lanes, func(l Lane) bool { return l.Storage == storage || l.Storage == AnyStorage })
}
