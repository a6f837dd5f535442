package core

import (
	"time"

	"github.com/pvegate/pvegate/internal/core/job"
)

// NotYetError tells the caller of Admit to wait until Settled is true, and then try again.
type NotYetError interface {
	error
	Settled(View) bool
}

// TwinError means that an identical request is waiting at another replica. If that replica has died, this is the
// same client trying again. If it is alive, the two requests conflict.
type TwinError struct {
	Job, Replica string
	Lease        time.Time
}

func (TwinError) Error() string { return "an equal request waits at another replica" }

// Settled reports whether that replica has shown itself alive or dead.
func (e TwinError) Settled(v View) bool {
	twin := v.Job(e.Job)
	return twin == nil || twin.Reply.WaitsAt != e.Replica || v.LeaseEnd(e.Replica).After(e.Lease)
}

// NoPlaceError means that the team's queue is full, and the request has asked to wait for a place.
type NoPlaceError struct{ job *job.Job }

func (NoPlaceError) Error() string { return "the team has no place in the queue" }

// Settled reports whether there is one now.
func (e NoPlaceError) Settled(v View) bool { return v.Locks().HasPlace(e.job) }

// OutgoingError means that the ID's previous guest is still being made, and this caller has already queued its destroy.
type OutgoingError struct{ Job string }

func (OutgoingError) Error() string { return "the ID's last guest is still being made" }

// Settled reports whether that has ended.
func (e OutgoingError) Settled(v View) bool { return v.Job(e.Job) == nil || v.Job(e.Job).Finished() }
