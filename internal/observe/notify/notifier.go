// Package notify tells people of failed jobs and findings.
//
// The commit that discards an event also posts its notice to the outbox, so a crash
// neither loses nor doubles one. A replica that wants to send first claims the service
// in the store. Only a crash between a send and its record repeats a message.
package notify

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/observe/notify/service"
	"github.com/pvegate/pvegate/internal/pause"
	"github.com/pvegate/pvegate/internal/store"
)

// These are multiples of the policy's Backoff, which is a second unless a test has shortened it.
const (
	// A burst is over after quiet. Its first notice waits for longestGather at most.
	quiet, longestGather = 5, 30
	// betweenMessages gathers a trickle of failures too.
	betweenMessages = 60
	// A retry waits for as long as the oldest notice already has, up to longestRetry.
	longestRetry = 300
	// failingAfter is the age of an undelivered notice that makes a finding.
	failingAfter = 180
)

// claimFor outlasts a send, and the commit that records it.
const claimFor = service.SendWithin + 10*time.Second

// Notifier is safe for concurrent use.
type Notifier struct {
	ledger *store.Ledger
	log    zerolog.Logger
	// services is keyed by a digest of each one's URL, which is how the store knows it.
	services atomic.Pointer[map[string]*service.Service]
	stop     context.CancelFunc
	wg       contain.Group
}

// Start begins to send what is in the outbox. The URLs may be none.
func Start(ledger *store.Ledger, urls []string, log zerolog.Logger) (*Notifier, error) {
	n := &Notifier{ledger: ledger, log: log}
	if err := n.SetURLs(urls); err != nil {
		return nil, err
	}
	var life context.Context
	life, n.stop = context.WithCancel(context.Background())
	n.wg.Keep(life, func() { n.run(life) })
	return n, nil
}

// SetURLs replaces the URLs. It fails only for those that loading the settings refuses, and then changes nothing.
func (n *Notifier) SetURLs(urls []string) error {
	opened, err := service.Open(urls)
	if err != nil {
		return err
	}
	services := map[string]*service.Service{}
	for _, s := range opened {
		services[n.ledger.Digest([]byte(s.Identity))] = s
	}
	n.services.Store(&services)
	return nil
}

func (n *Notifier) keys() []string { return slices.Collect(maps.Keys(*n.services.Load())) }

// Close stops sending. What is left is sent by another replica, or after a restart.
func (n *Notifier) Close() {
	n.stop()
	n.wg.Wait()
}

// Keep posts a notice of an event that is being discarded, if it deserves one.
func (n *Notifier) Keep(tx *core.Tx, e event.Event) {
	if len(*n.services.Load()) == 0 {
		return
	}
	if notice, ok := noticeOf(tx.View, e); ok {
		Post(tx, notice, n.keys())
	}
}

func (n *Notifier) run(life context.Context) {
	for pause.Sleep(life, min(n.ledger.Policy().Backoff, time.Second)) {
		for key, s := range *n.services.Load() {
			if len(store.Read(n.ledger, func(v core.View) Unsent { return due(v, key) }).Notices) == 0 {
				continue
			}
			// The claim is stored before the send, so only one replica makes it.
			unsent, _ := store.Update(life, n.ledger, func(tx *core.Tx) Unsent { // It fails only at shutdown.
				u := due(tx.View, key)
				if len(u.Notices) > 0 {
					Rest(tx, key, claimFor)
				}
				return u
			})
			if len(unsent.Notices) > 0 {
				n.wg.Go(func() { n.deliver(life, key, s, unsent) })
			}
		}
	}
}

// due returns what a service is to be sent now. That is nothing while a burst goes on.
func due(v core.View, key string) Unsent {
	u := unsentTo(v, key)
	if v.Now.Sub(u.Newest) < quiet*v.Policy.Backoff && v.Now.Sub(u.Oldest) < longestGather*v.Policy.Backoff {
		return Unsent{}
	}
	return u
}

func (n *Notifier) deliver(life context.Context, key string, s *service.Service, u Unsent) {
	title, text := message(u)
	failure := s.Send(life, title, text)
	if life.Err() != nil {
		return
	}
	_ = n.ledger.Do(life, func(tx *core.Tx) { // If it fails, the claim lapses.
		unit, waited := tx.Policy.Backoff, tx.Now.Sub(u.Oldest)
		if failure == nil {
			Delivered(tx, key, u, n.keys())
			Rest(tx, key, betweenMessages*unit)
			finding.Clear(tx, finding.ID(finding.NotifyFailing, s.Name))
			return
		}
		Rest(tx, key, min(max(waited, quiet*unit), longestRetry*unit))
		if waited > failingAfter*unit {
			finding.Raise(tx, failing(s, failure), 2*longestRetry*unit+claimFor)
		}
	})
	if failure != nil {
		n.log.Warn().Str("to", s.Name).Int("notices", len(u.Notices)).Err(failure).Msg("a notification was not delivered, and will be sent again")
	} else {
		n.log.Info().Str("to", s.Name).Int("notices", len(u.Notices)).Msg("notified")
	}
}

func failing(s *service.Service, failure error) finding.Finding {
	return finding.Finding{
		Kind: finding.NotifyFailing, Subject: s.Name, Title: "Notifications do not reach " + s.Name,
		Cause: "At the last try " + failure.Error() + ". They are kept, and sent again.",
		Cure:  "See to the service, or correct its URL under notify and reload. With `--test-notify`, doctor tries every URL.",
	}
}
