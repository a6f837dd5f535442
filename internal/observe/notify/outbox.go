package notify

import (
	"cmp"
	"strconv"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/record"
)

// The outbox is a run of numbered notices. Each service has a cursor in it, at the
// first notice that it has yet to get, and a flag that says when it may next be sent to.

const (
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

var (
	outbox  = record.Define[Outbox]("outbox")
	notices = record.Define[Notice]("notice")
	// cursors and resting are by service.
	cursors = record.Define[int]("delivered")
	resting = record.Define[record.Flag]("resting")
)

func outboxIn(v core.View) Outbox { return outbox.Value(v.Records(), "") }

// delivered starts a new service at what is still kept, so that a URL which has been put right gets what the wrong one missed.
func delivered(v core.View, service string) int {
	if cursor := cursors.Get(v.Records(), service); cursor != nil && *cursor <= outboxIn(v).Next {
		return *cursor
	}
	return outboxIn(v).First
}

// Post adds a notice to the outbox, for these services.
func Post(tx *core.Tx, n Notice, services []string) {
	o := outboxIn(tx.View)
	for _, service := range services {
		if !cursors.Has(tx.Records(), service) { // From here on, what it misses is counted.
			cursors.Put(tx.Batch, service, o.First)
		}
	}
	notices.PutFor(tx.Batch, strconv.Itoa(o.Next), n, noticeFor)
	o.Next++
	trimOutbox(tx, o, o.Next-OutboxLength)
}

func trimOutbox(tx *core.Tx, o Outbox, first int) {
	for ; o.First < first; o.First++ {
		notices.Remove(tx.Batch, strconv.Itoa(o.First))
	}
	outbox.Put(tx.Batch, "", o)
}

// unsentTo returns what a service has yet to get, or nothing while it rests.
func unsentTo(v core.View, service string) (u Unsent) {
	if resting.Has(v.Records(), service) {
		return u
	}
	o, from := outboxIn(v), delivered(v, service)
	for n := max(from, o.First); n < o.Next; n++ {
		if r := notices.Record(v.Records(), strconv.Itoa(n)); r.Value != nil {
			u.Notices, u.Oldest, u.Newest = append(u.Notices, notices.In(r)), cmp.Or(u.Oldest, r.Written), r.Written
		}
	}
	u.Lost, u.next = o.Next-from-len(u.Notices), o.Next
	return u
}

// Rest keeps every replica from sending to a service for a while.
func Rest(tx *core.Tx, service string, d time.Duration) {
	resting.PutFor(tx.Batch, service, record.Flag{}, d)
}

// Delivered moves a service's cursor past what it was sent, and forgets what all services have.
func Delivered(tx *core.Tx, service string, u Unsent, all []string) {
	first := max(u.next, delivered(tx.View, service))
	cursors.Put(tx.Batch, service, first)
	for _, other := range all {
		first = min(first, delivered(tx.View, other))
	}
	trimOutbox(tx, outboxIn(tx.View), min(first, outboxIn(tx.View).Next))
}
