package harm

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// writeFaults leave Redis answering reads.
var writeFaults = map[string]func(*testenv.RedisServer) (restore func()){
	"read-only":     (*testenv.RedisServer).MakeReadOnly,
	"out of memory": (*testenv.RedisServer).ExhaustMemory,
}

// adminPort returns a client, without a credential, of a replica's admin port.
func adminPort(r *rig.Rig, base string) rig.Caller {
	c := r.Root(rig.Ansible).At(base)
	c.Header = http.Header{}
	return c
}

func TestACallRefusedInAStoreOutageNeverRuns(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	for fault, strike := range writeFaults {
		for name, call := range map[string]func(rig.Caller) *pve.Reply{
			"a destroy": func(c rig.Caller) *pve.Reply { return c.Destroy(300) },
			"a clone":   func(c rig.Caller) *pve.Reply { return c.Clone(200, "") },
		} {
			t.Run(name+", "+fault, func(t *testing.T) {
				t.Parallel()
				r := rig.Start(t, rig.Options{Replicas: 1})
				addVM(r, 300, "local-lvm")
				restore := strike(r.Redis)
				requireRefusal(t, call(r.Root(rig.Ansible)), "the store is unavailable")
				restore()

				// Whatever was left in the queue runs before this, on the same storage.
				c := r.Root(rig.Capmox)
				require.Equal(t, "OK", c.Run(c.Clone(201, "")))
				awaitJobsEnded(c)
				require.True(t, exists(r, 300), "the refused destroy ran")
				require.False(t, exists(r, 200), "the refused clone ran")
			})
		}
	}
}

func TestAnAdmittedCallGetsATaskIDThoughTheStoreThenRefusesWrites(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	for fault, strike := range writeFaults {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			r := rig.Start(t, rig.Options{Replicas: 1, Tune: patientTurns})
			addVM(r, 300, "local-lvm")
			release := busy(r, r.URL(0))
			c := r.Root(rig.Ansible)
			answer := make(chan *pve.Reply, 1)
			go func() { answer <- c.Destroy(300) }()
			r.AwaitLog(`"message":"queued"`, 2)
			restore := strike(r.Redis)
			upid := c.Data(<-answer)
			restore()
			release()
			require.Equal(t, "OK", c.Wait(upid))
			require.False(t, exists(r, 300))
		})
	}
}

func TestAReplicaThatCannotCommitSaysSo(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	for fault, strike := range writeFaults {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			r := rig.Start(t, rig.Options{Replicas: 1})
			admin := adminPort(r, "http://"+r.Gates[0].AdminAddr().String())
			storeUp := func() bool { return strings.Contains(string(admin.Get("/metrics").Body), "\npvegate_store_up 1\n") }
			restore := strike(r.Redis)
			requireRefusal(t, r.Root(rig.Ansible).Clone(200, ""), "the store is unavailable")
			assert.False(t, storeUp())
			assert.Equal(t, http.StatusServiceUnavailable, admin.Get("/readyz").Status)
			assert.Equal(t, http.StatusOK, admin.Get("/readyz?exclude=store").Status)
			restore()
			r.Poll("the replica is ready again, with no call to show it", func() bool { return admin.Get("/readyz").OK() && storeUp() })
		})
	}
}
