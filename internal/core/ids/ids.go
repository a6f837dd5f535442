// Package ids decides which VMIDs are offered, reserved, claimed and withheld.
package ids

import (
	"iter"
	"time"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/core/record"
)

// Jobs is all that this package needs to know of the queue.
type Jobs interface {
	// Job returns an unfinished or recent job, or nil.
	Job(id string) *job.Job
	// All yields the unfinished and recent jobs.
	All(record.View) iter.Seq[*job.Job]
	// Claim returns the unfinished job that is making a guest with this ID, or nil.
	Claim(vmid int) *job.Job
	// Writes returns the unfinished jobs that change a guest, in order of arrival.
	Writes(vmid int) []*job.Job
}

// View answers questions about IDs at one moment.
type View struct {
	index   *Index
	records record.View
	jobs    Jobs
	Policy  *limits.Policy
	Now     time.Time
}

// Tx makes decisions about IDs.
type Tx struct {
	View
	Batch  *record.Tx
	Events *event.List
}

// Index finds holds by their ID, their caller and their connection.
type Index struct {
	holds map[int][]*Hold
	held  map[callerReason]int
	// checked has the withheld IDs, by the connection that checked them.
	checked map[string]*Hold
}

type callerReason struct {
	caller string
	reason Reason
}

// NewIndex returns an index of no holds.
func NewIndex() *Index { return &Index{map[int][]*Hold{}, map[callerReason]int{}, map[string]*Hold{}} }

// View returns a view of the records that the index follows.
func (x *Index) View(records record.View, policy *limits.Policy, jobs Jobs) View {
	return View{x, records, jobs, policy, records.Now}
}

// Update follows the change of any record.
func (x *Index) Update(before, after *record.Record) {
	x.update(holds.In(before), -1)
	x.update(holds.In(after), +1)
}

func (x *Index) update(h *Hold, sign int) {
	if h == nil {
		return
	}
	record.List(x.holds, h.VMID, h, sign)
	record.Count(x.held, callerReason{h.Caller, h.Reason}, sign)
	if h.Reason != Reserved && h.Conn != "" {
		record.Link(x.checked, h.Conn, h, sign)
	}
}
