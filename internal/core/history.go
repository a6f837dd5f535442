package core

import (
	"cmp"
	"maps"
	"strconv"
	"strings"
	"time"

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

	// ArchiveRecords is how many entries the archive keeps. Many other writes cost little too, so a user may add only
	// usersShare of them at once, and regains that share over the time for which they are kept. The rest go into a ring.
	ArchiveRecords = 100_000
	usersShare     = ArchiveRecords * 2 / 5
	excessPrefix   = "excess/"
)

// Remember adds a call that never became a job to the history. j.End says how it ended, and an empty outcome
// means success. A later entry for the same task replaces it.
func (tx *Tx) Remember(j job.Job) {
	j.State, j.Asked.Name, j.End.Exit, j.End.At = job.Done, job.Clip(j.Asked.Name), job.Clip(j.End.Exit), cmp.Or(j.End.At, j.Asked.At)
	j.End.Outcome = cmp.Or(j.End.Outcome, job.Succeeded)
	if j.End.Outcome != job.Succeeded {
		j.State = job.Failed
	}
	if j.Asked.Watched {
		tx.judgeID(&j)
	}
	var key string
	switch {
	case j.State == job.Failed && !j.Reply.HasTask() && j.End.Troubles == 0: // A report must not lose its troubles to later refusals.
		key = tx.nextSlot(refusals, refusalPrefix, j.Account())
	case j.Reply.HasTask() && j.End.Exit != "": // It completes an entry, and so takes no more of its user's share.
		key = CallKey(j.Reply.TaskID)
	default:
		key = cmp.Or(tx.excessSlot(j.Account()), CallKey(cmp.Or(j.Reply.TaskID, j.ID)))
	}
	tx.past = append(tx.past, Change{Key: key, Past: &j})
}

// CallKey is where the archive keeps the call that started a task.
func CallKey(task string) string { return callPrefix + task }

var (
	// refusals and excesses have, for each of a user's callers, the slot that its next such entry takes.
	refusals = record.Define[map[string]int]("refusals")
	excesses = record.Define[map[string]int]("excesses")
	// shareUsed has, by user, a record that expires when the user has its whole share of the archive again.
	shareUsed = record.Define[record.Flag]("share-used")
)

// excessSlot counts an entry against its user's share. It returns "" if there is room, and else the entry's archive key.
func (tx *Tx) excessSlot(caller string) string {
	user, keep := pve.UserOf(caller), cmp.Or(tx.Policy.HistoryKeep, 30*24*time.Hour)
	until := record.Later(tx.Now, shareUsed.Record(tx.Records(), user).Expires).Add(keep / usersShare)
	if until.Sub(tx.Now) > keep {
		return tx.nextSlot(excesses, excessPrefix, caller)
	}
	shareUsed.PutUntil(tx.Batch, user, record.Flag{}, until)
	return ""
}

// nextSlot returns the archive key for a caller's next entry in one kind of ring.
func (tx *Tx) nextSlot(rings record.Family[map[string]int], prefix, caller string) string {
	user := pve.UserOf(caller)
	next := map[string]int{}
	maps.Copy(next, rings.Value(tx.Records(), user))
	if _, known := next[caller]; !known && len(next) >= ringsPerUser {
		caller = user + "!"
	}
	slot := next[caller]
	next[caller] = (slot + 1) % RefusalsKept
	rings.Put(tx.Batch, user, next)
	return prefix + caller + "/" + strconv.Itoa(slot)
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
