package harm

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/test/rig"
)

// ask has many clients ask for a path at once. Each takes the head of its answer and then stops reading.
func (f *flood) ask(c rig.Caller, path string, clients int) {
	for range clients {
		req, err := http.NewRequestWithContext(f.ctx, http.MethodGet, c.Base+path, nil)
		require.NoError(f.t, err)
		req.Header = c.Header.Clone()
		f.senders.Go(func() {
			resp, err := c.HTTP.Do(req)
			if err == nil && resp.StatusCode == http.StatusOK {
				f.answered.Add(1)
			}
			f.ended.Add(1)
			if err == nil {
				<-f.ctx.Done()
				_ = resp.Body.Close()
			}
		})
	}
}

func (f *flood) readHeads(c rig.Caller, path string, clients int) {
	f.t.Helper()
	f.ask(c, "/api2/json/"+path, clients)
	f.Poll("every client has been answered", func() bool { f.requireSmall(); return f.ended.Load() == int64(clients) })
	require.EqualValues(f.t, clients, f.answered.Load())
}

func TestManyReadersOfARewrittenListStayUnderTheMemoryLimit(t *testing.T) {
	const guests, made = 5000, 9999
	underFlood(t, func(f *flood) {
		f.Sim.SeedGuests("pve1", 10_000, guests)
		require.Equal(t, "OK", f.root.Run(f.root.Clone(made, "&name=fresh")))
		list, err := pve.Decode[[]pve.Params](f.root.Get("cluster/resources?type=vm"))
		require.NoError(t, err)
		require.Len(t, list.Data, guests+3, "with the template, the flood's VM and the clone")
		for _, guest := range list.Data {
			require.Equal(t, guest.Int("vmid", 0) == made, guest["name"] == "fresh")
		}
		f.readHeads(f.root, "cluster/resources", 300)
	})
}

func TestManyReadersOfALongQueueStayUnderTheMemoryLimit(t *testing.T) {
	const jobs = 3000
	underFlood(t, func(f *flood) {
		busy(f.Rig, f.replica.URL)
		c := f.caller(builder(f.Rig, "ci@pve"))
		for i := range jobs {
			body := fmt.Sprint("full=1&newid=", 10_000+i)
			f.post(c, clonePath, formType, strings.NewReader(body), len(body))
			if i%50 == 49 {
				f.awaitAnswers()
			}
		}
		f.ended.Store(0)
		f.answered.Store(0)
		const path = "nodes/pve1/tasks?source=all&limit=100000"
		list, err := pve.Decode[[]pve.Task](c.Get(path))
		require.NoError(t, err)
		require.Len(t, list.Data, jobs)
		require.Equal(t, jobs, list.Total)
		f.readHeads(c, path, 500)

		// The status API's long lists take turns, so only some are answered while nobody reads.
		f.ended.Store(0)
		f.ask(c, admin.Root+"jobs?limit=100000", 200)
		f.Poll("the first have been answered", func() bool { return f.ended.Load() > 1 })
		require.True(t, c.Get(admin.Root+"status").OK())
		for since, seen := time.Now(), int64(0); time.Since(since) < 2*time.Second && seen < 200; {
			if now := f.ended.Load(); now != seen {
				since, seen = time.Now(), now
			}
			f.requireSmall()
			require.NoError(t, rig.NextPoll(f.Ctx))
		}
	})
}
