package job

import (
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
	NodeKind    LockKind = "node"
	GuestKind   LockKind = "guest"
	FileKind    LockKind = "file"
	SourceKind  LockKind = "source"
	RoomKind    LockKind = "room"
	CopyKind    LockKind = "copy"
	StorageKind LockKind = "storage"
	WorkerKind  LockKind = "worker"
	TeamKind    LockKind = "team"
)

// lockOrder is the order in which a job lines up for its locks. It keeps its place
// only in the first kind that it cannot get, so that a job which waits for its
// guest or for a copy to end keeps nobody from the storage.
var lockOrder = []LockKind{NodeKind, GuestKind, FileKind, SourceKind, RoomKind, CopyKind, StorageKind, WorkerKind}

// NodeLock is shared by all jobs on a node. Only the node's own trouble closes it.
func NodeLock(node string) Lock { return Lock{Kind: NodeKind, Lane: Lane{Node: node}} }

// GuestLock is granted in the order that order.go describes, and kept until the job has ended.
// A write takes it alone, and jobs that only read the guest share it.
func GuestLock(vmid int) Lock { return Lock{Kind: GuestKind, Lane: Lane{Guest: vmid}} }

// FileLock is the same for a file or volume on a storage.
func FileLock(storage Lane, name string) Lock { return Lock{Kind: FileKind, Lane: storage, File: name} }

// SourceLock is taken alone by each job that copies a guest which Proxmox locks meanwhile.
func SourceLock(vmid int) Lock { return Lock{Kind: SourceKind, Lane: Lane{Guest: vmid}} }

// RoomLock is shared by the jobs that wait for room on a full storage, where others would fail.
func RoomLock(storage Lane) Lock { return Lock{Kind: RoomKind, Lane: storage} }

// WorkerLock is taken by the calls that Proxmox runs in one of a node's three
// workers, and that may wait there for a lock. One worker is left for all other clients.
func WorkerLock(node string) Lock { return Lock{Kind: WorkerKind, Lane: Lane{Node: node}} }

// CopyLock is shared, up to the storage's copy cap, by the jobs that copy to it.
func CopyLock(storage Lane) Lock { return Lock{Kind: CopyKind, Lane: storage} }

// StorageLock is held while Proxmox holds its own lock on the storage. That time is
// a job's turn: all of its task if it copies nothing, and else each allocation.
func StorageLock(storage Lane) Lock { return Lock{Kind: StorageKind, Lane: storage} }

func (l Lock) String() string {
	if l.Guest != 0 {
		return string(l.Kind) + "/" + strconv.Itoa(l.Guest)
	}
	if l.File != "" {
		return string(l.Kind) + "/" + l.Lane.String() + "/" + l.File
	}
	return string(l.Kind) + "/" + l.Lane.String()
}

// Overlaps reports whether two locks may be the same one in Proxmox.
func (l Lock) Overlaps(other Lock) bool {
	return l == other || (l.Kind == StorageKind && other.Kind == StorageKind && (l.covers(other.Lane) || other.covers(l.Lane)))
}

// Ordered reports whether the lock is granted in order of arrival.
func (l Lock) Ordered() bool { return l.Kind == GuestKind || l.Kind == FileKind }

// Counted reports whether the lock has a capacity, and a line in which callers take turns.
func (l Lock) Counted() bool {
	return l.Kind != NodeKind && !l.Ordered() && l.Kind != RoomKind && l.Kind != TeamKind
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
