package core

import (
	"strconv"
	"strings"
	"time"
)

// Format is the version of the stored records. A field may be added without
// raising it; any other change needs a migration.
const Format = 1

// Record is one stored value, with exactly one of its pointers or Sealed set.
// Records and all that they point to are never changed in place, so a reader
// may keep them.
type Record struct {
	Format int `json:"format"`
	// Written orders two copies of a record after the store has lost writes.
	Written time.Time `json:"written"`
	// Expires is zero for a record that stays until it is deleted.
	Expires time.Time `json:"expires,omitzero"`

	Job    *Job    `json:"job,omitempty"`
	Hold   *Hold   `json:"hold,omitempty"`
	Guard  *Guard  `json:"guard,omitempty"`
	Used   *Used   `json:"used,omitempty"`
	Pace   *Pace   `json:"pace,omitempty"`
	Totals *Totals `json:"totals,omitempty"`
	Cursor *int    `json:"cursor,omitempty"`
	// Finding may also be a suspicion.
	Finding *Finding `json:"finding,omitempty"`
	// Since makes the record a flag: a lease, a node that is down, a drain.
	Since *time.Time `json:"since,omitempty"`
	// Sealed is an encrypted value that the rules only keep, such as a certificate.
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
	restoringKey = "restoring"
	sealedPrefix = "sealed/"
	guardPrefix  = "guard/"
	downPrefix   = "down/"
	pacePrefix   = "pace/"
)

// JobKey names a job's record.
func JobKey(id string) string { return "job/" + id }

func holdKey(vmid int) string                 { return "hold/" + strconv.Itoa(vmid) }
func erredKey(vmid int, caller string) string { return "erred/" + strconv.Itoa(vmid) + "/" + caller }
func usedKey(page int) string                 { return "used/" + strconv.Itoa(page) }
func cursorKey(s Span) string                 { return "cursor/" + s.String() }
func paceKey(l Lane) string                   { return pacePrefix + l.String() }
func leaseKey(replica string) string          { return "lease/" + replica }
func downKey(node string) string              { return downPrefix + node }

func guardKey(vmid int, caller, scope string) string {
	return strings.TrimSuffix(guardPrefix+strconv.Itoa(vmid)+"/"+caller+"/"+scope, "/")
}

func (r *Record) expired(now time.Time) bool { return !r.Expires.IsZero() && !now.Before(r.Expires) }
