package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/record"
)

// Report is the answer of /pvegate/api/v1/report. It covers the calls that pvegate would have governed, had it not stood aside.
type Report struct {
	Now time.Time `json:"now"`
	// Watching means that it stands aside now.
	Watching bool `json:"watching"`
	// Calls counts them, and Since is when the first arrived. Unseen counts those whose task was not seen to end, or whose log could not be read.
	Calls  int       `json:"calls"`
	Since  time.Time `json:"since,omitzero"`
	Unseen int       `json:"unseen"`
	// Complete is false if there were more troubles than could be read.
	Complete bool      `json:"complete"`
	Troubles []Trouble `json:"troubles"`
}

// Trouble is one kind of thing that went wrong.
type Trouble struct {
	// Kind is "id-given-twice", "lock-timeout", "busy-guest", "disk-left" or "other-node". A lock timeout has its Storage.
	Kind    string `json:"kind"`
	Storage string `json:"storage,omitempty"`
	// Title counts them in words. Count is that of the calls, and Jobs has the newest of those.
	Title string `json:"title"`
	Count int    `json:"count"`
	Jobs  []Job  `json:"jobs"`
}

// Count takes in one watched call.
func (r *Report) Count(j *job.Job) {
	r.Calls, r.Since = r.Calls+1, record.Earlier(cmp.Or(r.Since, j.Asked.At), j.Asked.At)
	if j.Standing() == job.Sent || j.End.Troubles == job.LogUnread {
		r.Unseen++
	}
}

var troubleKinds = []struct {
	trouble     job.Troubles
	kind, title string
}{
	{job.GivenTwice, "id-given-twice", " failed on an ID that was given out twice"},
	{job.LockTimedOut, "lock-timeout", " timed out on the lock of "},
	{job.GuestWasBusy, "busy-guest", " failed on a busy guest"},
	{job.LeftADisk, "disk-left", " left a disk behind"},
	{job.CouldNotTravel, "other-node", " could not clone to another node"},
}

// TroublesOf groups some calls by what they met, and lists up to limit of each group.
func TroublesOf(calls []*job.Job, limit int, entry func(*job.Job) Job) []Trouble {
	troubles := []Trouble{}
	for _, k := range troubleKinds {
		byStorage := map[string][]*job.Job{}
		for _, j := range calls {
			if storage := ""; j.End.Troubles&k.trouble != 0 {
				if k.trouble == job.LockTimedOut {
					storage = j.LaneNames()
				}
				byStorage[storage] = append(byStorage[storage], j)
			}
		}
		for _, storage := range slices.Sorted(maps.Keys(byStorage)) {
			met := byStorage[storage]
			t := Trouble{Kind: k.kind, Storage: storage, Title: Plural(len(met), "call") + k.title + storage, Count: len(met), Jobs: []Job{}}
			for _, j := range met[:min(len(met), limit)] {
				t.Jobs = append(t.Jobs, entry(j))
			}
			troubles = append(troubles, t)
		}
	}
	return troubles
}

// Text lays the report out for a terminal.
func (r Report) Text() string {
	var p page
	switch {
	case r.Calls > 0:
		p.line(fmt.Sprintf("Since %s, pvegate has watched %s that it would have governed.", r.Since.Local().Format(time.DateTime), Plural(r.Calls, "call")))
	case r.Watching:
		p.line("pvegate is watching, and has seen no call yet that it would have governed.")
	default:
		p.line("pvegate has watched no call. It does so with `mode: watch`, and during a drain.")
	}
	for _, t := range r.Troubles {
		p.line("")
		p.line(t.Title + ":")
		table(&p, t.Jobs, t.Count, "TIME\tJOB\tCALL\tVMID\tNAME\tCALLER\tSEEN", func(j Job) []string {
			seen := j.Exit
			if t.Kind == "disk-left" {
				seen = strings.Join(j.Orphans, ", ")
			}
			return slices.Concat([]string{j.Created.Local().Format(time.DateTime)}, j.cells(), []string{seen})
		})
	}
	switch {
	case len(r.Troubles) > 0:
		p.line("")
		p.line("`pvegate history JOB` shows one call, and `pvegate history VMID` all calls on a guest.")
	case r.Calls > 0:
		p.line("None was seen to meet a trouble that pvegate prevents.")
	}
	if r.Unseen > 0 {
		p.line(fmt.Sprintf("Not counted: %s whose end or log pvegate has not seen. It learns those when a client asks for the task's status.", Plural(r.Unseen, "task")))
	}
	if !r.Complete {
		p.line("Not all of the history could be read, so there may be more. A later --since covers less.")
	}
	return p.String()
}
