package format

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/buger/jsonparser"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
)

// An archived job has two parts. Its head is plain, and has what a search goes by. The rest is compressed.
type archived struct {
	Format int    `json:"format"`
	Head   head   `json:"head"`
	Rest   []byte `json:"rest"`
}

type head struct {
	ID      string      `json:"id"`
	State   job.State   `json:"state"`
	Kind    string      `json:"kind"`
	Caller  string      `json:"caller"`
	VMID    int         `json:"vmid,omitempty"`
	Source  int         `json:"source,omitempty"`
	Name    string      `json:"name,omitempty"`
	Effect  job.Effect  `json:"effect,omitempty"`
	Asked   time.Time   `json:"asked"`
	Ended   time.Time   `json:"ended"`
	Exit    string      `json:"exit,omitempty"`
	Outcome job.Outcome `json:"outcome"`

	Watched  bool         `json:"watched,omitempty"`
	Troubles job.Troubles `json:"troubles,omitempty"`
}

// commonText is what the compressor may refer to, with the job's key, as if it had come before.
// One job is too short to repeat itself. Stored jobs depend on every byte of it, so it can change only with Version.
const commonText = `"client":"other""client":"karpenter""client":"web-ui""client":"go-proxmox""guest_type":"lxc",` +
	`"immediate":true},"settings":"cores, memory, name, net0, ipconfig0, sshkeys, description, tags","orphans":["` +
	`"pvegate: attempt 1 met a busy lock, and will be repeated: can't lock file '/var/lock/pve-manager/pve-storage-' - got timeout","trying to acquire lock..."," OK",` +
	`"WARN: "generating cloud-init ISO","update VM : -"create full clone of mountpoint rootfs (","create linked clone of drive ` +
	`"Formatting '/var/lib/vz/images/.qcow2', fmt=qcow2 cluster_size=65536 extended_l2=off preallocation=metadata compression_type=zlib size=` +
	` lazy_refcounts=off refcount_bits=16","  Logical volume \"vm--disk-0\" successfully removed.","purging VM from related configurations..",` +
	`{"id":"","state":"","asked":{"kind":"","caller":"","client":"go","origin":"go 192.168.1.","at":"0001-01-01T00:00:00Z",` +
	`"node":"pve1","guest_type":"qemu","source":9000},"reply":{"task_id":"UPID:"},"steps":[{"lanes":[{"node":"pve1","storage":"local-lvm"}]}],` +
	`"tries":1,"waiting":{"before":},"tasks":["UPID:pve1:000"],"log":["pvegate: waiting for a turn on pve1/local-lvm",` +
	`"pvegate: running as UPID:","creating a clone of VM 9000 with ID ","create full clone of drive ide2 (local-lvm:vm-9000-cloudinit)",` +
	`"create full clone of drive efidisk0 (local-zfs:base-","create full clone of drive scsi0 (local-lvm:base-9000-disk-0)",` +
	`"  Logical volume \"vm--disk-0\" created.","allocated target volume 'local-lvm:vm--disk-0'",` +
	`"transferred 0.0 B of 32.0 GiB (0.00%)","transferred 32.0 GiB of 32.0 GiB (100.00%)"],"end":{"thinned":true}}`

var compressors = sync.Pool{New: func() any {
	w, _ := flate.NewWriterDict(nil, flate.DefaultCompression, []byte(commonText)) // The level is valid.
	return w
}}

// split returns what the archive keeps of an ended job. That leaves out what served only to run it.
func split(j *job.Job) (head, job.Job) {
	asked := j.Asked
	rest := job.Job{
		Asked: job.Request{
			Client: asked.Client, Origin: asked.Origin, Node: asked.Node, Home: asked.Home, GuestType: asked.GuestType, Settings: asked.Settings,
			Method: asked.Method, Path: asked.Path,
		},
		Reply: job.Reply{TaskID: j.Reply.TaskID}, Waiting: job.Waiting{Before: j.Waiting.Before},
		At: j.At, Tries: j.Tries, Tasks: j.Tasks, Log: withoutProgress(j.Log), Orphans: j.Orphans, End: job.End{Undone: j.End.Undone},
	}
	for _, step := range j.Steps {
		rest.Steps = append(rest.Steps, job.Step{Kind: step.Kind, Node: step.Node, Lanes: step.Lanes, Undo: step.Undo, Failed: step.Failed})
	}
	rest.End.Thinned = j.End.Thinned || len(rest.Log) < len(j.Log) || j.LogIsCut()
	return head{j.ID, j.State, asked.Kind, asked.Caller, asked.VMID, asked.Source, asked.Name, asked.Effect, asked.At, j.End.At, j.End.Exit, j.End.Outcome, asked.Watched, j.End.Troubles}, rest
}

// SameInArchive reports whether two versions of a job have both ended, and differ in nothing that the archive keeps.
func SameInArchive(a, b *job.Job) bool {
	if a == nil || b == nil || !a.Finished() || !b.Finished() || a.ArchiveKey() != b.ArchiveKey() {
		return false
	}
	headA, restA := split(a)
	headB, restB := split(b)
	return headA == headB && reflect.DeepEqual(restA, restB)
}

// Archive returns the form in which an ended job is kept under a key.
func Archive(j *job.Job, key string) ([]byte, error) {
	h, rest := split(j)
	plain, err := json.Marshal(rest)
	if err != nil {
		return nil, err
	}
	// A writer that has just written the key serves as one with the key in its dictionary, and can be reused for another.
	var packed bytes.Buffer
	w := compressors.Get().(*flate.Writer)
	defer compressors.Put(w)
	w.Reset(&packed)
	_, _ = io.WriteString(w, key) // A bytes.Buffer takes everything.
	_ = w.Flush()
	packed.Reset()
	_, _ = w.Write(plain)
	_ = w.Close()
	return json.Marshal(archived{Version, h, packed.Bytes()})
}

// withoutProgress keeps the first and the last of each run of progress lines. A disk's copy writes a hundred.
func withoutProgress(log []string) (kept []string) {
	isProgress := func(i int) bool {
		return i >= 0 && i < len(log) && strings.Contains(log[i], "%") &&
			slices.ContainsFunc([]string{"transferred ", "progress ", "INFO: "}, func(word string) bool { return strings.Contains(log[i], word) })
	}
	for i, line := range log {
		if !isProgress(i) || !isProgress(i-1) || !isProgress(i+1) {
			kept = append(kept, line)
		}
	}
	return kept
}

// Unarchive reads a whole archived job.
func Unarchive(key string, value []byte) (*job.Job, error) {
	var a archived
	var j job.Job
	err := json.Unmarshal(value, &a)
	if err == nil {
		err = json.NewDecoder(flate.NewReaderDict(bytes.NewReader(a.Rest), []byte(commonText+key))).Decode(&j)
	}
	if err != nil {
		return nil, fmt.Errorf("archived record %q is damaged: %w", key, err)
	}
	a.Head.putInto(&j, key)
	return &j, nil
}

func (h head) putInto(j *job.Job, key string) {
	j.ID, j.State = h.ID, h.State
	j.Asked.Kind, j.Asked.Caller, j.Asked.VMID, j.Asked.Name, j.Asked.Effect, j.Asked.At = h.Kind, h.Caller, h.VMID, h.Name, h.Effect, h.Asked
	j.Asked.Source = h.Source
	j.End.Outcome, j.End.Exit, j.End.At = h.Outcome, h.Exit, h.Ended
	j.Asked.Watched, j.End.Troubles = h.Watched, h.Troubles
	if core.IsRefusal(key) {
		j.End.Slot = key
	}
}

// ReadHead reads only the head of an archived job, which is quick enough to do for
// all of them. The job's task ID is the one under which it is kept, if any.
func ReadHead(key string, value []byte) (j job.Job, err error) {
	var h head
	err = jsonparser.ObjectEach(value, func(name, field []byte, _ jsonparser.ValueType, _ int) (err error) {
		switch string(name) {
		case "id":
			h.ID = string(field)
		case "state":
			h.State = job.State(field)
		case "effect":
			h.Effect = job.Effect(field)
		case "outcome":
			h.Outcome = job.Outcome(field)
		case "caller":
			h.Caller, err = jsonparser.ParseString(field)
		case "name":
			h.Name, err = jsonparser.ParseString(field)
		case "exit":
			h.Exit, err = jsonparser.ParseString(field)
		case "asked":
			err = h.Asked.UnmarshalText(field)
		case "ended":
			err = h.Ended.UnmarshalText(field)
		case "vmid":
			h.VMID, err = strconv.Atoi(string(field))
		case "watched":
			h.Watched = true
		case "troubles":
			err = json.Unmarshal(field, &h.Troubles)
		case "source":
			h.Source, err = strconv.Atoi(string(field))
		}
		return err
	}, "head")
	if err != nil {
		return j, fmt.Errorf("archived record %q is damaged: %w", key, err)
	}
	h.putInto(&j, key)
	j.Reply.TaskID = core.TaskIn(key)
	return j, nil
}
