// Package limits has the core's settings: durations and limits, the quirks of clients, and the rules for teams.
package limits

import (
	"cmp"
	"slices"
	"time"
)

// Policy holds every limit and duration that the rules go by.
type Policy struct {
	// Watch makes pvegate stand aside, as a drain does.
	Watch bool
	// Clients describes the programs that call. A job remembers only its client's name.
	Clients []Client
	// IDs is the overall range, and Callers the operator's settings by user or token.
	IDs     Range
	Callers map[string]Team
	// Digests has a digest of each setting by name, so that replicas can compare their settings.
	Digests map[string]string

	// OfferFor is how long plain nextid reserves an ID. Some clients create minutes later.
	OfferFor time.Duration
	// CheckFor is how long a check of one ID reserves it, and how long any
	// reservation refuses another caller's claim: many are never used.
	CheckFor time.Duration
	// RivalWait is how long a check of the caller's own reservation waits to see
	// whether another of its processes claims the ID.
	RivalWait time.Duration
	// DestroyedFor is how long a destroyed guest's ID is withheld, in case its client deletes it again.
	DestroyedFor time.Duration
	// FailedFor is how long a failed job's ID is withheld, since a stuck client may still act on it.
	FailedFor time.Duration
	// NoReuse forbids an ID that has been used to be used again.
	NoReuse bool
	// CreatedFor must outlast the gap between asking Proxmox about an ID and
	// acting on the answer.
	CreatedFor time.Duration
	// LetGoWithin is how soon a read must follow a check to count as a client's delete sequence.
	LetGoWithin time.Duration
	// GuardFor is how long a caller that lost an ID is kept from stopping or destroying the winner's guest.
	GuardFor time.Duration
	// Reservations is the most IDs that one caller may have reserved, and the most
	// that may be withheld for it.
	Reservations int

	// Turn is how long a job that copies may keep a storage's lock while its log
	// shows neither an allocation nor a copy. Shorter lets the next job meet the lock.
	Turn time.Duration
	// LockTimeout is Proxmox's wait for a storage lock. Pacing keeps clear of it.
	LockTimeout time.Duration
	// Copies pins the copy cap of storages by name.
	Copies map[string]int

	// QueueWait is the longest that a job may stay queued.
	QueueWait time.Duration
	// QueueLength is the most unfinished jobs, and QueueBytes their requests' size.
	QueueLength, QueueBytes int
	// Attempts bounds the sends of one job, and TasklessAttempts those of a call
	// that returns no task, whose client waits through all of them.
	Attempts, TasklessAttempts int
	// Backoff is the pause before the second attempt. It doubles, up to 30 times this.
	Backoff time.Duration
	// GuestWait is how long a job waits for someone else's task on its guest or storage. Zero means not at all.
	GuestWait time.Duration
	// HAWait is how long the HA manager may take to start or stop a guest, or to begin its migration.
	HAWait time.Duration
	// ProxmoxWait is how long a call waits while no node answers, unless its client has a time of its own.
	ProxmoxWait time.Duration
	// NodeDown is how long a job waits for a node that does not answer.
	NodeDown time.Duration
	// LostAfter is how long a responsive node may show no trace of a request
	// before it counts as never received.
	LostAfter time.Duration
	// Lease is how long a silent replica keeps its jobs. Shorter recovers sooner,
	// but takes jobs from replicas that are merely slow.
	Lease time.Duration
	// Recent is how many finished jobs stay in memory, and RecentFor how long.
	Recent    int
	RecentFor time.Duration
	// HistoryKeep is how long the archive keeps them. Zero leaves that to the store.
	HistoryKeep time.Duration
}

// Default returns the values that the manual states.
func Default() Policy {
	return Policy{
		OfferFor:     15 * time.Minute,
		CheckFor:     time.Minute,
		RivalWait:    2 * time.Second,
		DestroyedFor: 15 * time.Minute,
		FailedFor:    24 * time.Hour,
		CreatedFor:   2 * time.Minute,
		LetGoWithin:  3 * time.Second,
		GuardFor:     time.Minute,
		Reservations: 2000,

		Turn:        15 * time.Second,
		LockTimeout: 10 * time.Second,

		QueueWait:        2 * time.Hour,
		QueueLength:      20_000,
		QueueBytes:       16 << 20,
		Attempts:         10,
		TasklessAttempts: 3,
		Backoff:          time.Second,
		GuestWait:        10 * time.Minute,
		HAWait:           5 * time.Minute,
		ProxmoxWait:      30 * time.Second,
		NodeDown:         5 * time.Minute,
		LostAfter:        5 * time.Second,
		Lease:            8 * time.Second,
		Recent:           500,
		RecentFor:        time.Hour,
	}
}

// Client returns the client of that name, or one with no habits.
func (p *Policy) Client(name string) Client {
	if at := slices.IndexFunc(p.Clients, func(c Client) bool { return c.Name == name }); at >= 0 {
		return p.Clients[at]
	}
	return Client{}
}

// ProxmoxWaitOf returns how long a client's call waits while no node answers.
func (p *Policy) ProxmoxWaitOf(c Client) time.Duration { return cmp.Or(c.ProxmoxWait, p.ProxmoxWait) }
