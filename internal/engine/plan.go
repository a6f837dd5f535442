package engine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/pve"
)

// Plan is a call that has been checked, and is ready to become a job.
type Plan struct {
	Asked job.Request
	// Step is the first step, which sends the client's own call. Notes and TaskAbout belong to it.
	Step  job.Step
	Notes Notes
	// TaskAbout is what Proxmox will put in the ID field of its task.
	TaskAbout string
	// Then lists any further steps. Undo steps come last.
	Then []LaterStep
	// IDParam, if set, names the parameter in which pvegate is to put an ID of its own choosing.
	IDParam string
	// ErrorAsTask answers a refusal with a task that has failed.
	ErrorAsTask bool

	// number is the basis of the job's ID and of the task ID that pvegate may issue.
	number uint64
}

// LaterStep is a call that pvegate makes for the client, with the client's credential. Its Kind must be set.
// It is given the first step's locks on guests and files.
type LaterStep struct {
	Step      job.Step
	Request   pve.Request
	Notes     Notes
	TaskAbout string
}

// Draft returns the job as far as it is planned, with no ID and nothing sealed.
func (p *Plan) Draft() *job.Job { return &job.Job{Asked: p.Asked, Steps: []job.Step{p.Step}} }

func (p *Plan) jobID() string { return fmt.Sprintf("%012x", p.number) }

// prepare gives a plan its number, and the digests that recognise a duplicate of it.
func (e *Engine) prepare(c *Call, p *Plan) {
	params, _ := json.Marshal(c.Params) // A map of strings always encodes, in order.
	words := fmt.Sprint(c.Target.Path, c.Params)
	p.Notes.QuotesError = pve.StorageTimeout(words) != "" || pve.SaysFull(words) || strings.Contains(words, "no quorum")
	p.Asked.Login = e.loginOf(c.Proxmox.Credential)
	p.Asked.Digest = e.Ledger.Digest(fmt.Appendf(nil, "%q %s %q %s", c.Caller, c.Method, c.Target.Path, params))
	// Of its 48 bits, the first 28 count up from a random start, so that the jobs of a batch share
	// pages in the store. The rest are random, so that a mistyped ID names no other job.
	p.number = (e.jobCount.Add(1)<<20 | rand.Uint64N(1<<20)) & (1<<48 - 1)
}

// jobOf builds the job for a prepared plan. Its first step sends request.
func (e *Engine) jobOf(c *Call, p *Plan, request pve.Request) job.Job {
	j := job.Job{ID: p.jobID(), Asked: p.Asked, Steps: make([]job.Step, 0, 1+len(p.Then))}
	for i, planned := range slices.Concat([]LaterStep{{p.Step, request, p.Notes, p.TaskAbout}}, p.Then) {
		step := planned.Step
		step.Sealed = e.seal(j.ID, i, Payload{Request: planned.Request, Credential: c.Proxmox.Credential, Address: c.Proxmox.Address, Notes: planned.Notes})
		kind, node := cmp.Or(step.Kind, p.Asked.Kind), cmp.Or(step.Node, p.Asked.Node)
		taskID := pve.IssueUPID(node, cmp.Or(e.kindNamed(kind).Tasks[kind], "call"), planned.TaskAbout, c.Caller, p.number, e.Ledger.Now()).String()
		if i == 0 {
			j.Reply.IDToIssue = taskID
		} else {
			step.TaskLike = taskID
			step.Take(job.NodeLock(node), job.Shared)
			for _, need := range p.Step.Locks {
				if need.Ordered() {
					step.Take(need.Lock, need.Alone)
				}
			}
		}
		j.Steps = append(j.Steps, step)
	}
	return j
}
