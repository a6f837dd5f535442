package migrate

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/buger/jsonparser"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/store/format"
)

// The first release archived a job as it stored a live one. The second kept a plain head in that place, and compressed the rest.

// oldCommonText is what its compressor could refer to, with the job's key. Old entries depend on every byte of it.
const oldCommonText = `"client":"ansible""client":"packer""client":"karpenter""client":"web-ui""client":"go-proxmox""guest_type":"lxc",` +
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

// Unarchive is format.Unarchive for an entry of any format.
func Unarchive(key string, value []byte) (*job.Job, error) {
	if !IsOld(value) {
		return format.Unarchive(key, value)
	}
	var stored struct {
		Head json.RawMessage `json:"job"`
		Rest []byte          `json:"rest"`
	}
	var old oldJob
	err := json.Unmarshal(value, &stored)
	if err == nil && stored.Rest != nil {
		err = json.NewDecoder(flate.NewReaderDict(bytes.NewReader(stored.Rest), []byte(oldCommonText+key))).Decode(&old)
	}
	if err == nil {
		err = json.Unmarshal(stored.Head, &old)
	}
	if err != nil {
		return nil, fmt.Errorf("archived record %q is damaged: %w", key, err)
	}
	if core.IsRefusal(key) {
		old.Slot = key
	}
	return old.convert(), nil
}

// ReadHead is format.ReadHead for an entry of any format.
func ReadHead(key string, value []byte) (j job.Job, err error) {
	if !IsOld(value) {
		return format.ReadHead(key, value)
	}
	var old oldJob
	err = jsonparser.ObjectEach(value, func(name, field []byte, _ jsonparser.ValueType, _ int) (err error) {
		switch string(name) {
		case "id":
			j.ID = string(field)
		case "state":
			old.State = job.State(field)
		case "cause":
			old.Cause = job.Outcome(field)
		case "claims":
			old.Claims = true
		case "overwrites":
			old.Overwrites = true
		case "destroys":
			old.Destroys = true
		case "caller":
			j.Asked.Caller, err = jsonparser.ParseString(field)
		case "name":
			j.Asked.Name, err = jsonparser.ParseString(field)
		case "exit":
			j.End.Exit, err = jsonparser.ParseString(field)
		case "created":
			err = j.Asked.At.UnmarshalText(field)
		case "ended":
			err = j.End.At.UnmarshalText(field)
		case "vmid":
			j.Asked.VMID, err = strconv.Atoi(string(field))
		}
		return err
	}, "job")
	if err != nil {
		return j, fmt.Errorf("archived record %q is damaged: %w", key, err)
	}
	j.State, j.Asked.Effect, j.End.Outcome, j.Reply.TaskID = old.State, old.effect(), old.outcome(), core.TaskIn(key)
	if core.IsRefusal(key) {
		j.End.Slot = key
	}
	return j, nil
}
