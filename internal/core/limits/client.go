package limits

import (
	"cmp"
	"time"
)

// Client describes a program that calls Proxmox: how long it can wait, and its quirks. Everything that pvegate
// does differently for one program comes from these fields.
type Client struct {
	Name string
	// Agent is the prefix of its User-Agent.
	Agent string
	// Person means the web UI. It checks an ID at every keystroke, and shows an error to someone who can try again.
	Person bool

	// AnswerAfter is how long it waits for a queued call before it needs an issued
	// task ID. Zero means that it waits until the call is sent.
	AnswerAfter time.Duration
	// TurnWait is how long a synchronous call waits for a storage behind other jobs' tasks.
	TurnWait time.Duration
	// StoreWait is how long it waits for a store that is down. Zero means for as
	// long as it could have been queued.
	StoreWait time.Duration
	// ProxmoxWait is how long it waits while no Proxmox node answers, if that is not the usual time.
	ProxmoxWait time.Duration

	// UsesReply means that after checking an ID it takes the number in the answer.
	UsesReply bool
	// TrustsOddStatus means that it reads any status but 400, 401, 403, 500 and 501 as success.
	TrustsOddStatus bool
	// DeletesAfterError means that when a clone is refused, it deletes the ID that it tried.
	DeletesAfterError bool
	// DeletesLate means that it may delete an ID long after its guest has gone,
	// without checking whose guest has the ID by then.
	DeletesLate bool
	// SkipsSetupAfterError means that after any error it clones again, and then never configures the guest.
	SkipsSetupAfterError bool
	// FailureIsFinal means that it gives a guest up for good if the task that makes it fails.
	FailureIsFinal bool
	// HurriesISOs means that it gives the task that attaches or deletes an ISO image only seconds.
	HurriesISOs bool
	// PollsTaskList means that it waits for a task by reading its node's list of tasks.
	PollsTaskList bool
	// RerunsPlays means that it is run again and again, with one connection for each step. It looks
	// for a guest in the cluster's list, and makes it only if it is not there.
	RerunsPlays bool
	// PicksFromList means that it asks nextid for one guest at a time, then lists each node's guests,
	// and may drop the offer for the lowest ID of its own range that is not listed.
	PicksFromList bool
	// Adopts means that it keeps the ID of a guest that it failed to make, and takes whichever guest gets that ID for its own.
	Adopts bool
}

// With applies an operator's choice of how to answer.
func (c Client) With(o Team) Client {
	switch {
	case o.Answer == "hold":
		c.AnswerAfter, c.TurnWait = 0, 20*time.Second
	case o.Answer == "task" || o.AnswerAfter > 0:
		c.AnswerAfter = cmp.Or(o.AnswerAfter, c.AnswerAfter, 3*time.Second)
	}
	return c
}
