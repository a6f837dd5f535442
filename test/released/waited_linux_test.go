package released

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The first release wrote a queued job once, so after a long wait its record is as old as
// after a long stop. The second noted that it was alive, so there the two can be told apart.
func TestOnlyJobsThatAreKnownToHaveLainStillAreParked(t *testing.T) {
	t.Parallel()
	onEveryOldStore(t, func(t *testing.T, commit, store string) {
		program := today(t)
		b := loadBusy(t, commit, store, 320*time.Second)
		b.finishTasks()
		c := b.serve(program).client(ci, terraform)

		if commit == second {
			b.poll("the queued clone is parked", func() bool { return c.awaitJob(queued, "queued").Parked })
			require.Empty(t, b.exits("qmclone", queued))
			return
		}
		b.poll("the queued clone has run", func() bool {
			require.NotContains(t, string(c.ok(http.MethodGet, statusAPI+"status", "").body), "jobs-parked")
			return len(b.exits("qmclone", queued)) > 0
		})
	})
}
