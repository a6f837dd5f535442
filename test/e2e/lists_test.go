package e2e

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

func TestClientsThatShareAListSeeTheirOwnChangesAndNoOtherTokensGuests(t *testing.T) {
	t.Parallel()
	const clients, rounds, listTakes = 20, 5, 100 * time.Millisecond
	r := rig.Start(t, rig.Options{})
	var calls atomic.Int64
	r.Sim.OnRequest(func(req pvesim.Request) pvesim.Fault {
		if req.Path == "/cluster/resources" {
			calls.Add(1)
			time.Sleep(listTakes)
		}
		return pvesim.Pass
	})
	listed := func(c rig.Caller, vmid int) bool {
		guests, err := pve.Decode[[]struct{ VMID int }](c.Get("cluster/resources?type=vm"))
		assert.NoError(t, err)
		for _, guest := range guests.Data {
			if guest.VMID == vmid {
				return true
			}
		}
		return false
	}
	root, blind := r.Root(rig.Terraform), r.Caller(r.Sim.PoolToken("blind"), rig.Terraform)
	var readers sync.WaitGroup
	for client := range clients {
		readers.Go(func() {
			for round := range rounds {
				vmid := 100 + client*rounds + round
				r.Sim.AddGuest(pvesim.Guest{VMID: vmid})
				if client%2 == 0 {
					assert.True(t, listed(root, vmid))
				} else {
					assert.False(t, listed(blind, vmid))
				}
			}
		})
	}
	readers.Wait()
	require.Less(t, calls.Load(), int64(clients*rounds))
}

func TestReadersWhoShareAListAllGetItsNewNamesInTheirOwnFormat(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	r.Sim.UpdateTimings(func(t *pvesim.Timings) { t.ResourceLag = time.Hour })
	root := r.Root(rig.Terraform)
	require.Equal(t, "OK", root.Run(root.Clone(200, "&name=fresh")))
	var packed atomic.Int32
	r.Poll("some have got a compressed list", func() bool {
		var readers sync.WaitGroup
		for i := range 40 {
			readers.Go(func() {
				c, format := root, []string{"json", "extjs"}[i%2]
				c.Header = root.Header.Clone()
				c.Header.Set("Accept-Encoding", []string{"gzip", "identity"}[i%4/2])
				reply := c.Get("/api2/" + format + "/cluster/resources?type=vm")
				if reply.Header.Get("Content-Encoding") == "gzip" {
					packed.Add(1)
					assert.Equal(t, "gzip", c.Header.Get("Accept-Encoding"))
				}
				body := string(reply.From(pve.JSON).Body)
				assert.Contains(t, body, `"name":"fresh"`)
				assert.Equal(t, format == "extjs", strings.Contains(body, `"success":1`))
			})
		}
		readers.Wait()
		return packed.Load() > 1
	})
}
