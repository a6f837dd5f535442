package faults

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// Proxmox never gets round to its 401s here, so a good caller that waited for one would wait for ever.
func TestFloodOfBadCredentialsStarvesNobody(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const flood, perAddress = 160, 128
	timings := pvesim.Fast()
	timings.AuthDelay = time.Hour
	r := rig.Start(t, rig.Options{Sim: pvesim.Config{Timings: timings}})
	neighbours := r.HTTP()
	neighbours.Transport.(*http.Transport).DialContext = (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}).DialContext
	known := r.Root(rig.Terraform)
	known.HTTP = neighbours
	require.True(t, known.Get("version").OK())

	ctx, stop := context.WithCancel(r.Ctx)
	var flooding sync.WaitGroup
	defer flooding.Wait()
	defer stop()
	refusals := make(chan *pve.Reply, flood)
	for i := range flood {
		bad := r.Caller(pvesim.Token{ID: fmt.Sprintf("u%d@pve!t", i), Secret: "wrong"}, rig.Terraform)
		bad.HTTP = neighbours
		flooding.Go(func() {
			for ctx.Err() == nil { // On a busy machine a handshake can time out.
				if reply, err := bad.Try(ctx, http.MethodPost, clonePath, "newid=200"); err == nil {
					refusals <- reply
					return
				}
			}
		})
	}
	r.AwaitSim("the flood has its share", func() bool { return r.Sim.Stats().Rejected >= perAddress })

	newcomer := r.Caller(r.Sim.AddToken("root@pam!new", false), rig.Terraform)
	var answers []<-chan *pve.Reply
	for i := range 20 {
		answers = append(answers, cloneLater(r.Ctx, []rig.Caller{known, newcomer}[i%2], 200+i, ""))
	}
	for _, answer := range answers {
		require.Equal(t, "OK", known.Run(receive(t, r, answer)))
	}
	requireRefusal(t, receive(t, r, refusals), http.StatusInternalServerError, "too many requests with unknown credentials")
	require.Equal(t, perAddress, r.Sim.Stats().Rejected)
}
