package core

import (
	"cmp"
	"maps"
	"strconv"
	"strings"

	"github.com/pvegate/pvegate/internal/pve"
)

// The history is the archive. Beside ended jobs it has the writes that never became
// one, in the same shape: those that were sent at once or passed through, and those
// that were refused.

const (
	// callPrefix keeps a call's entry from answering for its task, which is Proxmox's to do.
	callPrefix = "call/"

	// A refusal costs its caller nothing, so a flood of them could fill the archive. Each
	// caller's are kept in a ring of RefusalsKept slots, in which the newest replaces the oldest.
	// A user can make any number of tokens, so those beyond ringsPerUser share one ring.
	refusalPrefix = "refused/"
	RefusalsKept  = 500
	ringsPerUser  = 16
)

// ByRefusal is the cause of a call that was answered with an error, and never became a job.
const ByRefusal Cause = "refused"

// The outcomes that are not a job's state.
const (
	// Refused means that the client got an error in place of a task.
	Refused = "refused"
	// Sent means that Proxmox took the call, and pvegate has not seen how it ended.
	Sent = "sent"
)

// Outcomes lists what Job.Outcome returns.
var Outcomes = []string{string(Queued), string(Running), string(Done), string(Failed), Refused, Sent}

// Outcome is the history's one word for how a call went.
func (j *Job) Outcome() string {
	switch {
	case j.Slot != "" && j.TaskID == "" && j.Cause != ByUnknown:
		return Refused
	case j.State == Done && j.Exit == "":
		return Sent
	case j.State == Sending:
		return string(Running)
	}
	return string(j.State)
}

// Address is where the job's client called from.
func (r *Request) Address() string { return r.Origin[strings.LastIndexByte(r.Origin, ' ')+1:] }

// Remember puts a call that is no job into the history. It ended at j.Ended with
// j.Exit, as a failure if it has a cause. A later word on the same task replaces it.
func (tx *Tx) Remember(j Job) {
	j.State, j.Name, j.Exit, j.Ended = Done, clip(j.Name), clip(j.Exit), cmp.Or(j.Ended, j.Created)
	if j.Cause != "" {
		j.State = Failed
	}
	key := callPrefix + cmp.Or(j.TaskID, j.ID)
	if j.State == Failed && j.TaskID == "" {
		key = tx.nextSlot(j.Caller)
	}
	tx.past = append(tx.past, Change{Key: key, Past: &j})
}

// nextSlot returns the archive key for a caller's next refusal.
func (tx *Tx) nextSlot(caller string) string {
	user := pve.UserOf(caller)
	key, next := "refusals/"+user, map[string]int{}
	maps.Copy(next, tx.get(key).Refusals)
	if _, known := next[caller]; !known && len(next) >= ringsPerUser {
		caller = user + "!"
	}
	slot := next[caller]
	next[caller] = (slot + 1) % RefusalsKept
	tx.put(key, Record{Refusals: next})
	return refusalPrefix + caller + "/" + strconv.Itoa(slot)
}
