package status

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// Selection is the body of a call that cancels or releases many at once. It
// either names them, or chooses them by caller, by range or by both.
type Selection struct {
	// Jobs has job IDs or task IDs, to cancel. IDs has VMIDs, to release.
	Jobs []string `json:"jobs,omitempty"`
	IDs  []int    `json:"ids,omitempty"`
	// Marks has, for any of the IDs, the mark that it was shown with. One that has another by now is left.
	Marks map[int]string `json:"marks,omitempty"`
	// Caller is a token, a user with all of its tokens, or a team.
	Caller string `json:"caller,omitempty"`
	// Range is such as "1000-1999".
	Range string `json:"range,omitempty"`
	// Parked takes only the jobs that are parked.
	Parked bool `json:"parked,omitempty"`
	// DryRun asks what would be done, and changes nothing.
	DryRun bool `json:"dry_run,omitempty"`
}

// Chosen reports whether the selection describes its things, and does not name them.
func (s Selection) Chosen() bool { return s.Caller != "" || s.Range != "" || s.Parked }

// Changes answers a Selection.
type Changes struct {
	Message string `json:"message"`
	DryRun  bool   `json:"dry_run"`
	// Done is what was changed, or would be. Left is what was selected and could not be.
	Done []Change `json:"done"`
	Left []Change `json:"left"`
}

// Change is one job or ID as it was found, as far as the viewer may see it.
type Change struct {
	Job    string `json:"job,omitempty"`
	Call   string `json:"call,omitempty"`
	VMID   int    `json:"vmid,omitempty"`
	Name   string `json:"name,omitempty"`
	Caller string `json:"caller,omitempty"`
	// State is the job's or the ID's, before the change.
	State string `json:"state,omitempty"`
	// Mark is an ID's, as in Hold.
	Mark string `json:"mark,omitempty"`
	// Reason says why it was left.
	Reason string `json:"reason,omitempty"`
}

// Text lists every change, and sums them up.
func (c Changes) Text() string {
	var p page
	if len(c.Done) > 0 && c.Done[0].Job != "" {
		table(&p, c.Done, len(c.Done), "JOB\tCALL\tVMID\tNAME\tCALLER", func(c Change) []string {
			return []string{c.Job, c.Call, number(c.VMID), c.Name, c.Caller}
		})
	} else if len(c.Done) > 0 {
		table(&p, c.Done, len(c.Done), "VMID\tSTATE\tCALLER", func(c Change) []string { return []string{number(c.VMID), c.State, c.Caller} })
	}
	for _, left := range c.Left {
		name := cmp.Or(left.Job, strconv.Itoa(left.VMID))
		if left.Job != "" && left.VMID != 0 {
			name += " (" + strings.TrimSpace(fmt.Sprint("guest ", left.VMID, " ", left.Name)) + ")"
		}
		p.line("Left " + name + ": " + left.Reason)
	}
	if marked := c.marked(); c.DryRun && marked != "" {
		p.line("To release these only if they have not changed hands, name them as:" + marked)
	}
	p.line(c.Message)
	return p.String()
}

func (c Changes) marked() string {
	var names strings.Builder
	for _, id := range c.Done {
		if id.Mark != "" {
			fmt.Fprintf(&names, " %d:%s", id.VMID, id.Mark)
		}
	}
	return names.String()
}
