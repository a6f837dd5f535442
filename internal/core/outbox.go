package core

import (
	"strconv"
	"time"
)

// The outbox is a run of numbered notices. Each service has a cursor in it, at the
// first notice that it has yet to get, and a flag that says when it may next be sent to.

const (
	outboxKey = "outbox"
	// OutboxLength bounds the outbox, which forgets its oldest notices first.
	OutboxLength = 1000
	// noticeFor outlasts a weekend with a service down.
	noticeFor = 72 * time.Hour
)

// Notice is a failed job or a finding, in the words that a person is sent.
type Notice struct {
	Finding bool   `json:"finding,omitempty"`
	VMID    int    `json:"vmid,omitempty"`
	Caller  string `json:"caller,omitempty"`
	Title   string `json:"title"`
	Cause   string `json:"cause"`
	Cure    string `json:"cure"`
}

// Outbox has the number of the oldest notice that is kept, and that of the next to come.
type Outbox struct {
	First int `json:"first"`
	Next  int `json:"next"`
}

// Unsent is what one service has yet to get.
type Unsent struct {
	Notices []*Notice
	// Lost counts those that the outbox has forgotten.
	Lost int
	// Oldest and Newest are when notices were posted.
	Oldest, Newest time.Time
	next           int
}

func noticeKey(n int) string             { return outboxKey + "/notice/" + strconv.Itoa(n) }
func deliveredKey(service string) string { return outboxKey + "/delivered/" + service }
func restingKey(service string) string   { return outboxKey + "/resting/" + service }

func (v View) outbox() Outbox {
	if o := v.get(outboxKey).Outbox; o != nil {
		return *o
	}
	return Outbox{}
}

// delivered starts a new service at what is still kept, so that a URL which has been put right gets what the wrong one missed.
func (v View) delivered(service string) int {
	if cursor := v.get(deliveredKey(service)).Cursor; cursor != nil && *cursor <= v.outbox().Next {
		return *cursor
	}
	return v.outbox().First
}

// Post adds a notice to the outbox, for these services.
func (tx *Tx) Post(n Notice, services []string) {
	o := tx.outbox()
	for _, service := range services {
		if tx.get(deliveredKey(service)) == none { // From here on, what it misses is counted.
			tx.put(deliveredKey(service), Record{Cursor: new(o.First)})
		}
	}
	tx.put(noticeKey(o.Next), Record{Notice: &n, Expires: tx.Now.Add(noticeFor)})
	o.Next++
	tx.trimOutbox(o, o.Next-OutboxLength)
}

func (tx *Tx) trimOutbox(o Outbox, first int) {
	for ; o.First < first; o.First++ {
		tx.remove(noticeKey(o.First))
	}
	tx.put(outboxKey, Record{Outbox: &o})
}

// Unsent returns what a service has yet to get, or nothing while it rests.
func (v View) Unsent(service string) (u Unsent) {
	if v.get(restingKey(service)) != none {
		return u
	}
	o, from := v.outbox(), v.delivered(service)
	for n := max(from, o.First); n < o.Next; n++ {
		if r := v.get(noticeKey(n)); r.Notice != nil {
			if u.Notices, u.Newest = append(u.Notices, r.Notice), r.Written; u.Oldest.IsZero() {
				u.Oldest = r.Written
			}
		}
	}
	u.Lost, u.next = o.Next-from-len(u.Notices), o.Next
	return u
}

// Rest keeps every replica from sending to a service for a while.
func (tx *Tx) Rest(service string, d time.Duration) { tx.flag(restingKey(service), d) }

// Delivered moves a service's cursor past what it was sent, and forgets what all services have.
func (tx *Tx) Delivered(service string, u Unsent, all []string) {
	first := max(u.next, tx.delivered(service))
	tx.put(deliveredKey(service), Record{Cursor: new(first)})
	for _, other := range all {
		first = min(first, tx.delivered(other))
	}
	tx.trimOutbox(tx.outbox(), min(first, tx.outbox().Next))
}
