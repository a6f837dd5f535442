package status

import (
	"sync"
	"time"
)

const (
	// leastSlip is how much later than was said a start may come, however near it is.
	leastSlip = 2 * time.Second
	// A forecast that has slipped is not shown for a quarter of its length, within these bounds.
	leastDoubt, mostDoubt = 5 * time.Second, time.Minute
)

// Countdown remembers the waits that people were told, so that each only falls. A small slip
// slows its fall. After a large one nothing is told, until the new forecast has held for a while.
type Countdown struct {
	mu   sync.Mutex
	told map[string]told
}

type told struct {
	wait        time.Duration
	at, slipped time.Time
}

// steady changes a forecast of the waits of queued jobs into what may be told.
func (c *Countdown) steady(waits map[string]time.Duration, now time.Time, queued func(id string) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.told == nil {
		c.told = map[string]told{}
	}
	for id := range c.told {
		if !queued(id) {
			delete(c.told, id)
		}
	}
	for id, wait := range waits {
		last, known := c.told[id]
		next := told{wait, now, last.slipped}
		if most := last.wait - now.Sub(last.at)/2; known && wait > most+max(leastSlip, most/4) {
			next.slipped = now
		} else if known {
			next.wait = min(wait, most)
		}
		if c.told[id], waits[id] = next, next.wait; now.Sub(next.slipped) < min(max(wait/4, leastDoubt), mostDoubt) {
			delete(waits, id)
		}
	}
}
