package core

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Format is the version of the stored records.
//
// Replicas of two releases share a store during an upgrade, and each rewrites
// records with only the fields that it knows. So within a format a field keeps its
// name and meaning, and one that is added must be safe to lose. This file holds the
// spellings in which the stored form differs from the types.
const Format = 1

type storedRecord struct {
	Format int `json:"format"`
	Record
	Job   *storedJob   `json:"job,omitempty"`
	Hold  *storedHold  `json:"hold,omitempty"`
	Guard *storedGuard `json:"guard,omitempty"`
}

// storedJob spells out a job's Effect and Phase.
type storedJob struct {
	*Job
	Claims       bool      `json:"claims,omitempty"`
	Overwrites   bool      `json:"overwrites,omitempty"`
	Destroys     bool      `json:"destroys,omitempty"`
	Turn         time.Time `json:"turn,omitzero"`
	Blind        time.Time `json:"blind,omitzero"`
	NeedsWatcher bool      `json:"needs_watcher,omitempty"`
}

// storedHold is the one holder that reserves or withholds an ID.
type storedHold struct {
	VMID   int       `json:"vmid"`
	Kind   Reason    `json:"kind"`
	Caller string    `json:"caller"`
	Since  time.Time `json:"since"`
	Client string    `json:"client,omitempty"`
	Conn   string    `json:"conn,omitempty"`
	Job    string    `json:"job,omitempty"`
	Asked  time.Time `json:"asked,omitzero"`
	Seen   bool      `json:"seen,omitempty"`
}

// storedGuard has the rest of its holder in its key.
type storedGuard struct {
	Replaced bool `json:"replaced,omitempty"`
}

// key names a holder's record. Holders with one key replace each other.
func (h *Holder) key() string {
	id := strconv.Itoa(h.VMID())
	switch h.Reason {
	case Reserved, Destroyed, Abandoned, Created:
		return "hold/" + id
	case LostClaim, Remembers:
		return strings.TrimSuffix("guard/"+id+"/"+h.Caller+"/"+h.Detail, "/")
	case GotError:
		return "erred/" + id + "/" + h.Caller
	case NodeDown:
		return "down/" + h.Lock.Node
	}
	return strings.Join([]string{"holder", h.Lock.String(), string(h.Reason), h.Caller, h.Detail}, "/")
}

// Encode returns a record's stored form.
func (r *Record) Encode() ([]byte, error) {
	s := storedRecord{Format: Format, Record: *r, Job: storeJob(r.Job)}
	if h := r.Holder; h != nil {
		switch family, _, _ := strings.Cut(h.key(), "/"); family {
		case "hold":
			s.Holder, s.Hold = nil, &storedHold{h.VMID(), h.Reason, h.Caller, h.Since, h.Client, h.Conn, h.Job, h.Checked, h.Seen}
		case "guard":
			s.Holder, s.Guard = nil, &storedGuard{Replaced: h.Reason == Remembers}
		case "erred", "down":
			s.Holder, s.Since = nil, &h.Since
		}
	}
	return json.Marshal(s)
}

// Decode reads a record's stored form. Its error is one line for the operator.
func Decode(key string, value []byte) (*Record, error) {
	var s storedRecord
	err := json.Unmarshal(value, &s)
	if s.Format > Format {
		return nil, fmt.Errorf("record %q has format %d and this pvegate reads up to %d: run a newer pvegate", key, s.Format, Format)
	}
	if err != nil {
		return nil, fmt.Errorf("record %q is damaged (%w): restore the store from a backup, or start with an empty one", key, err)
	}
	r := s.Record
	r.Job = s.Job.read()
	if h := s.readHolder(key); h != nil {
		h.Since, h.Until = cmp.Or(h.Since, r.Written), r.Expires
		r.Holder, r.Since = h, nil
	}
	return &r, nil
}

func (s *storedRecord) readHolder(key string) *Holder {
	part := append(strings.SplitN(key, "/", 4), "", "", "")
	vmid, _ := strconv.Atoi(part[1])
	switch h := s.Hold; {
	case h != nil:
		return &Holder{Lock: IDLock(h.VMID), Reason: h.Kind, Caller: h.Caller, Client: h.Client, Since: h.Since, Job: h.Job, Conn: h.Conn, Checked: h.Asked, Seen: h.Seen}
	case s.Guard != nil && s.Guard.Replaced:
		return &Holder{Lock: IDLock(vmid), Reason: Remembers, Caller: part[2], Detail: part[3]}
	case s.Guard != nil:
		return &Holder{Lock: IDLock(vmid), Reason: LostClaim, Caller: part[2], Detail: part[3]}
	case part[0] == "erred":
		return &Holder{Lock: IDLock(vmid), Reason: GotError, Caller: part[2]}
	case part[0] == "down":
		return &Holder{Lock: NodeLock(part[1]), Reason: NodeDown}
	}
	return nil
}

func storeJob(j *Job) *storedJob {
	if j == nil {
		return nil
	}
	s := &storedJob{Job: j, Claims: j.Claims(), Overwrites: j.Effect == Replaces, Destroys: j.Effect == Removes, NeedsWatcher: j.Phase == LockedOut}
	if started := j.State == Sending || j.State == Running; started && j.Phase == Allocating {
		s.Turn = j.PhaseSince
	} else if started && !j.inSight() {
		s.Blind = j.PhaseSince
	}
	return s
}

func (s *storedJob) read() *Job {
	if s == nil {
		return nil
	}
	j := cmp.Or(s.Job, &Job{})
	switch {
	case s.Overwrites:
		j.Effect = Replaces
	case s.Claims:
		j.Effect = Makes
	case s.Destroys:
		j.Effect = Removes
	}
	switch {
	case s.NeedsWatcher:
		j.Phase = LockedOut
	case !s.Blind.IsZero():
		j.Phase = Silent
	case !s.Turn.IsZero():
		j.Phase = Allocating
	}
	if j.PhaseSince = cmp.Or(s.Blind, s.Turn); j.Locks == nil && !j.Finished() {
		j.takeLanes()
	}
	return j
}

// takeLanes gives locks to a job that was last written by a release which stored only its lanes.
func (j *Job) takeLanes() {
	j.Take(NodeLock(j.Node), Shared)
	if j.GuestType != "" {
		j.Take(GuestLock(j.VMID), Exclusive)
	}
	if j.Source != 0 {
		j.Take(GuestLock(j.Source), Shared)
	}
	for _, lane := range j.Lanes {
		if lane.Guest != 0 {
			j.Take(SourceLock(lane.Guest), Exclusive)
			continue
		}
		if j.Take(StorageLock(lane), !j.Repeatable); j.Class != Short {
			j.Take(CopyLock(lane), Shared)
		}
	}
}
