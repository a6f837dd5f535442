package engine

import (
	"encoding/json"
	"strconv"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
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
	// QuotesError means that the request contains text that looks like a lock, quorum or space error. A refusal may just be echoing it.
	QuotesError bool `json:"quotes_error,omitempty"`
	// SourceIdentity is the identity that the source guest had when the call arrived.
	SourceIdentity string `json:"source_identity,omitempty"`
	// Settings are those that the call changes, with their values before.
	Settings map[string]string `json:"settings,omitempty"`
	// Absolute means that the call asks for a final state, so it is safe to send twice.
	Absolute bool `json:"absolute,omitempty"`
	// NewDisks is how many disks the task makes, if it is known to need a storage's lock for nothing after them.
	NewDisks int `json:"new_disks,omitempty"`
	// LocksTarget means that a migration takes the lock of a storage that it copies to.
	LocksTarget bool `json:"locks_target,omitempty"`
	// PlainLog means that the request has no line breaks, so it cannot forge lines in the task's log.
	PlainLog bool `json:"plain_log,omitempty"`
	// Storage and Volume name the volume that the call is about.
	Storage string `json:"storage,omitempty"`
	Volume  string `json:"volume,omitempty"`
}

// placeOf names the job and step that a payload is sealed for. It cannot be unsealed under any other name.
func placeOf(jobID string, step int) string {
	if step == 0 {
		return core.JobKey(jobID)
	}
	return core.JobKey(jobID) + "/" + strconv.Itoa(step)
}

func (e *Engine) seal(jobID string, step int, payload Payload) []byte {
	plain, _ := json.Marshal(payload) // A payload is plain data.
	return e.Ledger.Seal(placeOf(jobID, step), plain)
}

// open returns the payload of one of an unfinished job's steps.
func (e *Engine) open(j *job.Job, step int) (Payload, error) {
	var payload Payload
	plain, err := e.Ledger.Unseal(placeOf(j.ID, step), j.Steps[step].Sealed)
	if err == nil {
		err = json.Unmarshal(plain, &payload)
	}
	return payload, err
}

// attemptAt unseals the job's current step and returns an Attempt for it.
func (e *Engine) attemptAt(j *job.Job) (*Attempt, error) {
	payload, err := e.open(j, j.At)
	proxmox := pve.Client{Transport: e.Transport, Credential: payload.Credential, Address: payload.Address}
	return &Attempt{engine: e, kind: e.kindNamed(j.Kind()), Job: j, Payload: payload, Proxmox: proxmox}, err
}
