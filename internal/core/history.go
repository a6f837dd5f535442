package core

import (
	"cmp"
	"maps"
	"strconv"
	"strings"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/record"
	"github.com/pvegate/pvegate/internal/pve"
)

// The history is kept in the archive. Besides finished jobs, it has the writes that never became a job because
// they passed through or were refused. Those are stored as a job.Job too.

const (
	// callPrefix keeps these entries out of lookups by task ID, so that Proxmox answers for their tasks.
	callPrefix = "call/"

	// A refusal costs its caller nothing, so a flood of them could fill the archive. Each
	// caller's are kept in a ring of RefusalsKept slots, in which the newest replaces the oldest.
	// A user can make any number of tokens, so those beyond ringsPerUser share one ring.
	refusalPrefix = "refused/"
	RefusalsKept  = 500
	ringsPerUser  = 16
)

// Remember adds a call that never became a job to the history. j.End says how it ended, and an empty outcome
// means success. A later entry for the same task replaces it.
func (tx *Tx) Remember(j job.Job) {
	j.State, j.Asked.Name, j.End.Exit, j.End.At = job.Done, job.Clip(j.Asked.Name), job.Clip(j.End.Exit), cmp.Or(j.End.At, j.Asked.At)
	j.End.Outcome = cmp.Or(j.End.Outcome, job.Succeeded)
	if j.End.Outcome != job.Succeeded {
		j.State = job.Failed
	}
	key := callPrefix + cmp.Or(j.Reply.TaskID, j.ID)
	if j.State == job.Failed && !j.Reply.HasTask() {
		key = tx.nextSlot(j.Asked.Caller)
	}
	tx.past = append(tx.past, Change{Key: key, Past: &j})
}

// refusals has, for each of a user's callers, the slot that its next refusal takes.
var refusals = record.Define[map[string]int]("refusals")

// nextSlot returns the archive key for a caller's next refusal.
func (tx *Tx) nextSlot(caller string) string {
	user := pve.UserOf(caller)
	next := map[string]int{}
	maps.Copy(next, refusals.Value(tx.Records(), user))
	if _, known := next[caller]; !known && len(next) >= ringsPerUser {
		caller = user + "!"
	}
	slot := next[caller]
	next[caller] = (slot + 1) % RefusalsKept
	refusals.Put(tx.Batch, user, next)
	return refusalPrefix + caller + "/" + strconv.Itoa(slot)
}

// IsCall reports whether an archive key belongs to a write that passed through.
func IsCall(key string) bool { return strings.HasPrefix(key, callPrefix) }

// IsRefusal reports whether an archive key is a slot in a ring of refusals.
func IsRefusal(key string) bool { return strings.HasPrefix(key, refusalPrefix) }

// TaskIn returns the task ID in an archive key, or "".
func TaskIn(key string) string {
	if task := strings.TrimPrefix(key, callPrefix); strings.HasPrefix(task, "UPID:") {
		return task
	}
	return ""
}
