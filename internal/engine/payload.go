package engine

import (
	"encoding/json"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
)

// Payload is the secret part of a job: what to send, and as whom.
type Payload struct {
	Request    pve.Request    `json:"request"`
	Credential pve.Credential `json:"credential"`
	Address    string         `json:"address,omitempty"`
	Notes      Notes          `json:"trace,omitzero"`
}

// Notes are what planning leaves for a Kind's functions.
type Notes struct {
	Premises Premises `json:"premises,omitzero"`
	// QuotesError means that the request itself has the words of an error that makes others wait, which a refusal may only repeat.
	QuotesError bool `json:"quotes_error,omitempty"`
	// Home is the node on which a new guest ends up.
	Home string `json:"home,omitempty"`
	// SourceIdentity is that of the guest which was to be copied.
	SourceIdentity string `json:"source_identity,omitempty"`
	// Settings are those that the call changes, with their values before.
	Settings map[string]string `json:"settings,omitempty"`
	// Absolute means that the call names the state that it wants, so that it can do no harm twice.
	Absolute bool `json:"absolute,omitempty"`
	// NewDisks is how many disks the task makes, if it is known to need a storage's lock for nothing after them.
	NewDisks int `json:"new_disks,omitempty"`
	// PlainLog means that the request has no line break with which its text could pass for a line of the task's log.
	PlainLog bool `json:"plain_log,omitempty"`
	// Storage and Volume name the volume that the call is about.
	Storage string `json:"storage,omitempty"`
	Volume  string `json:"volume,omitempty"`
}

// seal encrypts a payload for one job.
func (e *Engine) seal(jobID string, payload Payload) []byte {
	plain, _ := json.Marshal(payload) // A payload is plain data.
	return e.Ledger.Seal(core.JobKey(jobID), plain)
}

func (e *Engine) sealCall(c *Call, p *Plan, request pve.Request) []byte {
	return e.seal(p.Job.ID, Payload{Request: request, Credential: c.Proxmox.Credential, Address: c.Proxmox.Address, Notes: p.Notes})
}

func (e *Engine) open(jobID string, sealed []byte) (Payload, error) {
	var payload Payload
	plain, err := e.Ledger.Unseal(core.JobKey(jobID), sealed)
	if err == nil {
		err = json.Unmarshal(plain, &payload)
	}
	return payload, err
}

// attemptAt opens a job. Its reads go out with the borrowed credential, if it has one.
func (e *Engine) attemptAt(job *core.Job) (*Attempt, error) {
	payload, err := e.open(job.ID, job.Sealed)
	reader := payload
	if err == nil && job.Borrowed != nil {
		reader, err = e.open(job.ID, job.Borrowed)
	}
	a := &Attempt{engine: e, kind: e.KindOf(job), Job: job, Payload: payload}
	a.Proxmox = pve.Client{Transport: e.Transport, Credential: reader.Credential, Address: reader.Address}
	return a, err
}

// lend lets a job that is locked out be watched as someone else.
func (e *Engine) lend(job *core.Job, lender pve.Client) {
	sealed := e.seal(job.ID, Payload{Credential: lender.Credential, Address: lender.Address})
	e.Ledger.Later(func(tx *core.Tx) { tx.Lend(job.ID, sealed) })
}
