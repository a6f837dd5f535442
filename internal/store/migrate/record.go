package migrate

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/locks"
	"github.com/pvegate/pvegate/internal/core/record"
)

const aliveKey = "alive"

// oldRecord is a live record of format 1. It has its value under a name that says what kind of value it is.
type oldRecord struct {
	Written time.Time `json:"written"`
	Expires time.Time `json:"expires"`

	Job *oldJob `json:"job"`
	// Dormant is a call that was sent at once, and whose task nobody watched.
	Dormant *oldJob    `json:"dormant"`
	Report  *oldReport `json:"report"`

	// Holder is an ID's hold or an obstacle. The commonest have the next two forms, or are flags.
	Holder *oldHolder `json:"lock_holder"`
	Hold   *oldHold   `json:"hold"`
	Guard  *struct {
		Replaced bool `json:"replaced"`
	} `json:"guard"`
	// Since makes the record a flag.
	Since *time.Time `json:"since"`

	// unchanged is a value whose spelling has stayed the same.
	unchanged json.RawMessage
}

var unchangedValues = []string{"used", "occupied", "pace", "flow", "totals", "cursor", "span", "outbox", "notice", "refusals", "finding", "sealed"}

func decode(value []byte) (old oldRecord, err error) {
	var fields map[string]json.RawMessage
	err = cmp.Or(json.Unmarshal(value, &fields), json.Unmarshal(value, &old))
	for _, name := range unchangedValues {
		if fields[name] != nil {
			old.unchanged = fields[name]
		}
	}
	return old, err
}

// convert returns the new key and record. The record is nil if nothing is left of the old one.
func (old oldRecord) convert(key string, now time.Time) (string, *record.Record) {
	r := &record.Record{Written: old.Written, Expires: old.Expires}
	switch holder := old.holder(key); {
	case old.Job != nil:
		r.Value = old.Job.convert()
	case old.Dormant != nil && !r.Expired(now):
		key, r.Expires, r.Value = core.JobKey(old.Dormant.ID), time.Time{}, old.Dormant.convertDormant()
	case old.Report != nil:
		r.Value = old.Report.convert()
	case holder != nil:
		holder.Since, holder.Until = cmp.Or(holder.Since, old.Written), old.Expires
		key, r.Value = holder.convert()
	case key == aliveKey:
		r.Expires, r.Value = time.Time{}, record.Flag{}
	case old.Since != nil && key != BaitKey:
		key, r.Value = rename(key), record.Flag{}
	case old.unchanged != nil:
		key, r.Value = rename(key), old.unchanged
	}
	if r.Value == nil { // Such as the answers to a roll call, whose replicas are gone.
		return "", nil
	}
	return key, r
}

func rename(key string) string {
	if key == "restoring" {
		return "repairing"
	}
	return strings.TrimPrefix(key, "outbox/") // Notices, cursors and rests are families of their own.
}

type oldReport struct {
	Replica string `json:"replica"`
	Events  []struct {
		event.Event
		Cause job.Outcome `json:"cause"`
	} `json:"events"`
}

func (old *oldReport) convert() *event.Report {
	report := &event.Report{Replica: old.Replica}
	for _, e := range old.Events {
		e.Outcome = e.Cause
		if e.Decision == event.JobDone {
			e.Outcome = job.Succeeded
		}
		report.Events = append(report.Events, e.Event)
	}
	return report
}

type oldHold struct {
	VMID   int       `json:"vmid"`
	Kind   string    `json:"kind"`
	Caller string    `json:"caller"`
	Client string    `json:"client"`
	Since  time.Time `json:"since"`
	Conn   string    `json:"conn"`
	Job    string    `json:"job"`
	Asked  time.Time `json:"asked"`
	Seen   bool      `json:"seen"`
}

type oldHolder struct {
	Lock    job.Lock  `json:"lock"`
	Reason  string    `json:"reason"`
	Caller  string    `json:"caller"`
	Client  string    `json:"client"`
	Detail  string    `json:"detail"`
	Since   time.Time `json:"since"`
	Until   time.Time `json:"until"`
	Task    string    `json:"task"`
	Room    int64     `json:"room"`
	Job     string    `json:"job"`
	Seen    bool      `json:"seen"`
	Conn    string    `json:"conn"`
	Checked time.Time `json:"checked"`
}

const idLockKind = "id"

func idLock(vmid int) job.Lock { return job.Lock{Kind: idLockKind, Lane: job.Lane{Guest: vmid}} }

// holder returns the holder in a record of any form, or nil. Some have most of it in their key.
func (old oldRecord) holder(key string) *oldHolder {
	part := append(strings.SplitN(key, "/", 4), "", "", "")
	vmid, _ := strconv.Atoi(part[1])
	switch h := old.Hold; {
	case h != nil:
		return &oldHolder{Lock: idLock(h.VMID), Reason: h.Kind, Caller: h.Caller, Client: h.Client, Since: h.Since, Job: h.Job, Conn: h.Conn, Checked: h.Asked, Seen: h.Seen}
	case old.Guard != nil && old.Guard.Replaced:
		return &oldHolder{Lock: idLock(vmid), Reason: string(ids.Remembers), Caller: part[2], Detail: part[3]}
	case old.Guard != nil:
		return &oldHolder{Lock: idLock(vmid), Reason: string(ids.LostClaim), Caller: part[2], Detail: part[3]}
	case part[0] == "erred":
		return &oldHolder{Lock: idLock(vmid), Reason: string(ids.GotError), Caller: part[2]}
	case part[0] == "down":
		return &oldHolder{Lock: job.NodeLock(part[1]), Reason: string(locks.NodeDown)}
	}
	return old.Holder
}

// convert returns a hold or an obstacle with its key, or nil.
func (h *oldHolder) convert() (key string, value any) {
	switch {
	case h.Reason == "in-flight": // Its call was being sent by a replica that is gone.
		return "", nil
	case h.Lock.Kind == idLockKind:
		hold := &ids.Hold{
			VMID: h.Lock.Guest, Reason: ids.Reason(h.Reason), Caller: h.Caller, Client: h.Client, Detail: h.Detail,
			Since: h.Since, Until: h.Until, Job: h.Job, Seen: h.Seen, Conn: h.Conn, Checked: h.Checked,
		}
		return hold.Key(), hold
	}
	obstacle := &locks.Obstacle{Lock: h.Lock, Reason: locks.Reason(h.Reason), Since: h.Since, Until: h.Until, Task: h.Task, Room: h.Room}
	return "obstacle/" + h.Lock.String() + "/" + h.Reason, obstacle
}
