package core

import (
	"strconv"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/record"
)

// given counts, by VMID, how often Proxmox's own nextid has lately called it free, while pvegate stood aside.
var given = record.Define[int]("given")

// SawGiven notes that Proxmox has given an ID out so many more times.
func (tx *Tx) SawGiven(vmid, times int) {
	name := strconv.Itoa(vmid)
	given.PutFor(tx.Batch, name, given.Value(tx.Records(), name)+times, tx.Policy.OfferFor)
}

// judgeID blames nextid for a call that found its ID taken, if that ID was seen to be given out twice. Two clients that
// have chosen one ID by themselves would collide with pvegate too.
func (tx *Tx) judgeID(j *job.Job) {
	switch name := strconv.Itoa(j.Asked.VMID); {
	case j.End.Outcome == job.IDTaken && given.Value(tx.Records(), name) > 1:
		j.End.Troubles |= job.GivenTwice
	case j.Asked.Effect == job.Removes && j.Standing() == job.Done:
		given.Remove(tx.Batch, name)
	}
}
