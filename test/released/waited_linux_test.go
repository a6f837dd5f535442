package released

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The release wrote a queued job once, so after a long wait its record is as old as after a long stop.
func TestJobsThatWaitedLongUnderTheReleaseRunUnasked(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, store string) {
		program := today(t)
		s := newSite(t, store)
		m := decode[memo](s, s.fixture("busy-"+store+".json"))
		u := update{age: time.Since(m.Killed) - 320*time.Second}
		finishTasks := restoreCluster(s, m, &u)
		s.load("busy", u)
		finishTasks()
		c := s.serve(program).client(ci, terraform)

		s.poll("the queued clone has run", func() bool {
			require.NotContains(t, string(c.ok(http.MethodGet, statusAPI+"status", "").body), "jobs-parked")
			return len(s.exits("qmclone", queued)) > 0
		})
	})
}
