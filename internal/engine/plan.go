package engine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strconv"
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
	// Instead, if set, has the parameters to send in place of the client's own, and Asked.Node is the node to send them to.
	Instead url.Values
	// Then lists any further steps. Undo steps come last.
	Then []LaterStep
	// IDParam, if set, names the parameter in which pvegate is to put an ID of its own choosing.
	IDParam string
	// ErrorAsTask answers a refusal with a task that has failed.
	ErrorAsTask bool
	// Joins means that an equal call which has yet to be sent does this one's work too, so the two share one job.
	Joins bool

	// number is the basis of the job's ID and of the task ID that pvegate may issue.
	number uint64
}

// LaterStep is a call on the job's guest that pvegate makes for the client, with the client's credential.
// Its Kind and Node must be set. It is given the locks of that node and of the guest.
type LaterStep struct {
	Step job.Step
	// Action is the last part of the call's path, after the guest's ID.
	Method, Action string
	Form           url.Values
	Notes          Notes
}

// request returns the call that the first step sends.
func (p *Plan) request(c *Call) pve.Request {
	request := c.Request()
	if p.Instead != nil {
		request = pve.FormRequest(c.Method, p.Instead, c.Target.Path...).OnNode(p.Asked.Node)
	}
	if p.IDParam != "" {
		call, _ := pve.ParseCall(request.Target)
		request.Target = call.With(p.IDParam, strconv.Itoa(p.Asked.VMID)).Target()
	}
	return request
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
	// add appends a step, and returns a task ID like that of its task.
	add := func(step job.Step, request pve.Request, notes Notes, taskAbout string) string {
		step.Sealed = e.seal(j.ID, len(j.Steps), Payload{Request: request, Credential: c.Proxmox.Credential, Address: c.Proxmox.Address, Notes: notes})
		j.Steps = append(j.Steps, step)
		kind, node := cmp.Or(step.Kind, p.Asked.Kind), cmp.Or(step.Node, p.Asked.Node)
		return pve.IssueUPID(node, cmp.Or(e.kindNamed(kind).Tasks[kind], "call"), taskAbout, c.Caller, p.number, e.Ledger.Now()).String()
	}
	j.Reply.IDToIssue = add(p.Step, request, p.Notes, p.TaskAbout)
	for i, later := range p.Then {
		vmid := strconv.Itoa(p.Asked.VMID)
		later.Step.Take(job.NodeLock(later.Step.Node), job.Shared)
		later.Step.Take(job.GuestLock(p.Asked.VMID), job.Exclusive)
		request := pve.FormRequest(later.Method, later.Form, "nodes", later.Step.Node, p.Asked.GuestType, vmid, later.Action)
		taskLike := add(later.Step, request, later.Notes, vmid)
		j.Steps[1+i].TaskLike = taskLike
	}
	return j
}
