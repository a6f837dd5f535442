package gateway

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pvegate/pvegate/internal/observe"
)

// followFor is how long a caller's reads of a guest count as part of its last change, as when it waits for a new VM's address.
const followFor = 2 * time.Minute

// activity tells programs that are in the middle of some work, which a stop would break,
// from those that only look on and would never be done: monitors, and people in a browser.
type activity struct {
	// writes counts those that are in flight.
	writes atomic.Int64
	last   atomic.Pointer[time.Time]
	// working has, by caller, when it last made a change or waited for a task. Proxmox has accepted each of them.
	working sync.Map
}

func (a *activity) count(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead && !strings.HasSuffix(r.URL.Path, "/access/ticket") {
			a.writes.Add(1)
			defer a.writes.Add(-1)
		}
		next.ServeHTTP(w, r)
	})
}

func (a *activity) saw(o observe.Answer) {
	path := o.Target.Path
	logsIn := len(path) > 1 && path[0] == "access" && (path[1] == "ticket" || path[1] == "openid")
	if len(path) == 0 || o.Client.Person || logsIn { // A monitor may log in at every scrape.
		return
	}
	read := o.Method == http.MethodGet || o.Method == http.MethodHead
	pollsTask := len(path) > 3 && path[0] == "nodes" && path[2] == "tasks"
	switch {
	case o.Status == http.StatusOK && (!read || pollsTask || slices.Equal(path, []string{"cluster", "nextid"})):
		a.working.Store(o.Caller, time.Now())
	case o.Guest.VMID != 0 && o.Status != http.StatusUnauthorized && a.follows(o.Caller):
	default:
		return
	}
	a.last.Store(new(time.Now()))
}

func (a *activity) follows(caller string) bool {
	since, ok := a.working.Load(caller)
	return ok && time.Since(since.(time.Time)) < followFor
}

// within reports whether a program is at work, or has been within the last d.
func (a *activity) within(d time.Duration) bool {
	last := a.last.Load()
	return a.writes.Load() > 0 || last != nil && time.Since(*last) < d
}
