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

// covers reports whether l is a node's AnyStorage and may be the same storage as other. Two nodes' AnyStorage
// cover each other, since both may be one shared storage.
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
	FreeKind    LockKind = "free"
	WorkerKind  LockKind = "worker"
	TeamKind    LockKind = "team"
)

// lockOrder is the order in which a job asks for its locks. It queues only for the first kind that it lacks, so
// a job that waits for its guest or for a copy slot does not block the storage's queue.
var lockOrder = []LockKind{NodeKind, GuestKind, FileKind, SourceKind, RoomKind, CopyKind, StorageKind, FreeKind, WorkerKind}

// NodeLock is shared by all jobs on a node. It blocks them only while the node is down or has no quorum.
func NodeLock(node string) Lock { return Lock{Kind: NodeKind, Lane: Lane{Node: node}} }

// GuestLock is granted in the order that package locks decides, and kept until the job ends. A write takes it
// alone, and jobs that only read the guest share it.
func GuestLock(vmid int) Lock { return Lock{Kind: GuestKind, Lane: Lane{Guest: vmid}} }

// FileLock works like GuestLock, for a file or volume on a storage.
func FileLock(storage Lane, name string) Lock { return Lock{Kind: FileKind, Lane: storage, File: name} }

// SourceLock lets one job at a time copy a guest that Proxmox locks during a copy.
func SourceLock(vmid int) Lock { return Lock{Kind: SourceKind, Lane: Lane{Guest: vmid}} }

// RoomLock is taken by jobs that should wait, and not fail, when a storage is full.
func RoomLock(storage Lane) Lock { return Lock{Kind: RoomKind, Lane: storage} }

// WorkerLock is taken by the calls that Proxmox runs in one of a node's three
// workers, and that may wait there for a lock. One worker is left for all other clients.
func WorkerLock(node string) Lock { return Lock{Kind: WorkerKind, Lane: Lane{Node: node}} }

// CopyLock is shared, up to the storage's copy cap, by the jobs that copy to it.
func CopyLock(storage Lane) Lock { return Lock{Kind: CopyKind, Lane: storage} }

// StorageLock mirrors Proxmox's own lock on the storage. The time for which a job holds it is called its turn. A
// job that copies has a turn for each allocation. Any other has one for its whole task.
func StorageLock(storage Lane) Lock { return Lock{Kind: StorageKind, Lane: storage} }

// FreeLock is a turn on the storage that the job needs only at its end, in the phase Freeing. Nobody queues for it, since
// Proxmox goes on by itself. While it lasts it counts as a shared StorageLock.
func FreeLock(storage Lane) Lock { return Lock{Kind: FreeKind, Lane: storage} }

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
	return l.Kind != NodeKind && !l.Ordered() && l.Kind != RoomKind && l.Kind != FreeKind && l.Kind != TeamKind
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
