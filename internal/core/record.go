package core

import "time"

// Record is one stored value, with exactly one of its pointers or Sealed set.
// Records and all that they point to are never changed in place, so a reader
// may keep them. format.go has their stored form.
type Record struct {
	// Written orders two copies of a record after the store has lost writes.
	Written time.Time `json:"written"`
	// Expires is zero for a record that stays until it is deleted.
	Expires time.Time `json:"expires,omitzero"`

	Job      *Job    `json:"-"`
	Holder   *Holder `json:"lock_holder,omitempty"`
	Report   *Report `json:"report,omitempty"`
	Used     *Page   `json:"used,omitempty"`
	Occupied *Page   `json:"occupied,omitempty"`
	Pace     *Pace   `json:"pace,omitempty"`
	Flow     *Flow   `json:"flow,omitempty"`
	Totals   *Totals `json:"totals,omitempty"`
	Cursor   *int    `json:"cursor,omitempty"`
	Span     *Span   `json:"span,omitempty"`
	Outbox   *Outbox `json:"outbox,omitempty"`
	Notice   *Notice `json:"notice,omitempty"`
	// Refusals has, for each of a user's callers, the slot that its next refusal takes.
	Refusals map[string]int `json:"refusals,omitempty"`
	// Finding may also be a suspicion.
	Finding *Finding `json:"finding,omitempty"`
	// Roll has the answers to a roll call, by replica.
	Roll map[string]Presence `json:"roll,omitempty"`
	// Since makes the record a flag, such as a lease or a drain.
	Since *time.Time `json:"since,omitempty"`
	// Sealed is an encrypted value that is only kept here, such as a certificate.
	Sealed []byte `json:"sealed,omitempty"`
}

// Totals counts, across replicas and restarts, what pvegate has spared its users.
type Totals struct {
	Conflicts int `json:"conflicts"`
	Retries   int `json:"retries"`
}

const (
	totalsKey    = "totals"
	drainKey     = "drain"
	repairKey    = "restoring"
	sealedPrefix = "sealed/"
	flowPrefix   = "flow/"
	pacePrefix   = "pace/"
)

// JobKey names a job's record.
func JobKey(id string) string { return "job/" + id }

func (r *Record) expired(now time.Time) bool { return !r.Expires.IsZero() && !now.Before(r.Expires) }
