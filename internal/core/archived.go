package core

import (
	"bytes"
	"cmp"
	"compress/flate"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/buger/jsonparser"
)

// An archived job is a record of the usual format in two parts. Its head is plain,
// and has what a search goes by and what a replica of an earlier release needs to
// answer for the task. The rest is compressed. Earlier releases wrote the whole job
// as the head, and both are read alike.
type archivedJob struct {
	Format int     `json:"format"`
	Head   jobHead `json:"job"`
	Rest   []byte  `json:"rest,omitempty"`
}

// jobHead has the names of storedJob.
type jobHead struct {
	ID       string    `json:"id"`
	State    JobState  `json:"state"`
	Kind     string    `json:"kind"`
	Caller   string    `json:"caller"`
	VMID     int       `json:"vmid,omitempty"`
	Name     string    `json:"name,omitempty"`
	Claims   bool      `json:"claims,omitempty"`
	Destroys bool      `json:"destroys,omitempty"`
	Created  time.Time `json:"created"`
	Ended    time.Time `json:"ended"`
	Exit     string    `json:"exit,omitempty"`
	Cause    Cause     `json:"cause,omitempty"`
}

// commonText is what the compressor may refer to, with the job's key, as if it had
// come before. One job is too short to repeat itself. Stored jobs depend on every
// byte of it, so it can never change.
const commonText = `"client":"ansible""client":"packer""client":"karpenter""client":"web-ui""client":"go-proxmox""guest_type":"lxc",` +
	`"overwrites":true,"lasting":true,"settings":"cores, memory, name, net0, ipconfig0, sshkeys, description, tags","orphans":["` +
	`"pvegate: attempt 1 failed: can't lock file '/var/lock/pve-manager/pve-storage-' - got timeout","trying to acquire lock..."," OK",` +
	`"WARN: "generating cloud-init ISO","update VM : -"create full clone of mountpoint rootfs (","create linked clone of drive ` +
	`"Formatting '/var/lib/vz/images/.qcow2', fmt=qcow2 cluster_size=65536 extended_l2=off preallocation=metadata compression_type=zlib size=` +
	` lazy_refcounts=off refcount_bits=16","  Logical volume \"vm--disk-0\" successfully removed.","purging VM from related configurations..",` +
	`{"id":"","state":"","kind":"","caller":"","client":"go","origin":"go 192.168.1.","created":"0001-01-01T00:00:00Z",` +
	`"node":"pve1","guest_type":"qemu","source":9000,"lanes":[{"node":"pve1","storage":"local-lvm"}],"class":0,"spare":"","upid":"UPID:` +
	`","attempts":1,"tasks":["UPID:pve1:000"],"waited":,"queued_at":"0001-01-01T00:00:00Z","log":["pvegate: waiting for a turn on pve1/local-lvm",` +
	`"pvegate: running as UPID:","creating a clone of VM 9000 with ID ","create full clone of drive ide2 (local-lvm:vm-9000-cloudinit)",` +
	`"create full clone of drive efidisk0 (local-zfs:base-","create full clone of drive scsi0 (local-lvm:base-9000-disk-0)",` +
	`"  Logical volume \"vm--disk-0\" created.","allocated target volume 'local-lvm:vm--disk-0'",` +
	`"transferred 0.0 B of 32.0 GiB (0.00%)","transferred 32.0 GiB of 32.0 GiB (100.00%)"],"thinned":true}`

var compressors = sync.Pool{New: func() any {
	w, _ := flate.NewWriterDict(nil, flate.DefaultCompression, []byte(commonText)) // The level is valid.
	return w
}}

// kept is what the archive keeps of an ended job. It leaves out what served only to run it.
type kept struct {
	head jobHead
	rest storedJob
}

func (j *Job) kept() kept {
	rest := Job{
		Request: Request{
			Client: j.Client, Origin: j.Origin, Node: j.Node, GuestType: j.GuestType, Source: j.Source, Lanes: j.Lanes, Settings: j.Settings,
		},
		Answer:   Answer{TaskID: j.TaskID},
		Attempts: Attempts{Count: j.Count, Tasks: j.Tasks, Waited: j.Waited, Log: withoutProgress(j.Log), Orphans: j.Orphans},
	}
	rest.Thinned = j.Thinned || len(rest.Log) < len(j.Log) || j.LogIsCut()
	return kept{
		jobHead{j.ID, j.State, j.Kind, j.Caller, j.VMID, j.Name, j.Claims(), j.Effect == Removes, j.Created, j.Ended, j.Exit, j.Cause},
		storedJob{Job: &rest, Overwrites: j.Effect == Replaces},
	}
}

// sameInArchive reports whether two versions of a job have both ended, and differ in nothing that the archive keeps.
func sameInArchive(a, b *Job) bool {
	return a != nil && b != nil && a.Finished() && b.Finished() && a.ArchiveKey() == b.ArchiveKey() && reflect.DeepEqual(a.kept(), b.kept())
}

// Archive returns the form in which an ended job is kept under a key.
func (j *Job) Archive(key string) ([]byte, error) {
	k := j.kept()
	plain, err := json.Marshal(k.rest)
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
	return json.Marshal(archivedJob{Format, k.head, packed.Bytes()})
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

// IsCompact reports whether an archived job has the two parts.
func IsCompact(value []byte) bool {
	_, _, _, err := jsonparser.Get(value, "rest")
	return err == nil
}

// Unarchive reads a whole archived job.
func Unarchive(key string, value []byte) (*Job, error) {
	var stored struct {
		Job  json.RawMessage `json:"job"`
		Rest []byte          `json:"rest"`
	}
	var s storedJob
	err := json.Unmarshal(value, &stored)
	if err == nil && stored.Rest != nil {
		err = json.NewDecoder(flate.NewReaderDict(bytes.NewReader(stored.Rest), []byte(commonText+key))).Decode(&s)
	}
	if err := cmp.Or(err, json.Unmarshal(stored.Job, &s)); err != nil {
		return nil, fmt.Errorf("archived record %q is damaged: %w", key, err)
	}
	j := s.read()
	j.readKey(key)
	return j, nil
}

// ReadHead reads only the head of an archived job, which is quick enough to do for
// all of them. The job's TaskID is the one under which it is kept, if any.
func ReadHead(key string, value []byte) (j Job, err error) {
	var failure error
	text := func(field []byte) string {
		s, err := jsonparser.ParseString(field)
		failure = errors.Join(failure, err)
		return s
	}
	err = jsonparser.ObjectEach(value, func(name, field []byte, _ jsonparser.ValueType, _ int) error {
		switch string(name) {
		case "id":
			j.ID = text(field)
		case "state":
			j.State = JobState(text(field))
		case "caller":
			j.Caller = text(field)
		case "name":
			j.Name = text(field)
		case "exit":
			j.Exit = text(field)
		case "cause":
			j.Cause = Cause(text(field))
		case "claims":
			j.Effect = Makes
		case "destroys":
			j.Effect = Removes
		case "created":
			return j.Created.UnmarshalText(field)
		case "ended":
			return j.Ended.UnmarshalText(field)
		case "vmid":
			vmid, err := jsonparser.ParseInt(field)
			j.VMID = int(vmid)
			return err
		}
		return nil
	}, "job")
	if err := cmp.Or(err, failure); err != nil {
		return j, fmt.Errorf("archived record %q is damaged: %w", key, err)
	}
	if j.readKey(key); strings.HasPrefix(strings.TrimPrefix(key, callPrefix), "UPID:") {
		j.TaskID = strings.TrimPrefix(key, callPrefix)
	}
	return j, nil
}

func (j *Job) readKey(key string) {
	if strings.HasPrefix(key, refusalPrefix) {
		j.Slot = key
	}
}

// IsCall reports whether an archive key is that of a write which was no job when it was sent.
func IsCall(key string) bool { return strings.HasPrefix(key, callPrefix) }
