package pvesim

import "time"

// wait is a process that waits for a lock, a gate or a task.
type wait struct {
	ready   func() bool
	wake    *signal
	began   time.Time
	timeout time.Duration
	// expired is set by SkipAhead. The wait then fails, even if the same skip frees its lock.
	expired bool
}

func (s *Sim) beginWait(wake *signal, timeout time.Duration, ready func() bool) *wait {
	w := &wait{ready: ready, wake: wake, began: time.Now(), timeout: timeout}
	s.waits[w] = true
	return w
}

func (w *wait) left() time.Duration { return w.timeout - time.Since(w.began) }

// Still reports whether nothing more can happen until a test lets go of something that it
// holds, a call arrives, or a lock times out. That is also true of an idle cluster.
func (s *Sim) Still() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.still()
}

func (s *Sim) still() bool {
	for w := range s.waits {
		if w.expired || w.ready() {
			return false
		}
	}
	return len(s.waits) == s.stats.RunningTasks+s.serving+s.daemons
}

// SkipAhead counts d as passed for every wait for a lock, so that a test with long timeouts
// decides when they strike. It does nothing, and returns false, unless the cluster is Still.
func (s *Sim) SkipAhead(d time.Duration) bool {
	s.mu.Lock()
	defer s.unlock()
	if !s.still() {
		return false
	}
	for w := range s.waits {
		w.timeout -= d
		w.expired = w.left() <= 0
		w.wake.fire()
	}
	return true
}
