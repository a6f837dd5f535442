package harm

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/gateway"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func TestWrongPasswordsAreSlowedAndLoggedThoughTheirClientsHangUp(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	r.Gates[0].Close()
	var log testenv.Log
	var err error
	r.Gates[0], err = gateway.Start(t.Context(), gateway.Options{Settings: r.Settings(), Log: zerolog.New(&log)})
	require.NoError(t, err)
	defer r.Gates[0].Close()
	r.Sim.UpdateTimings(func(t *pvesim.Timings) { t.AuthDelay = 3 * time.Second })
	r.Sim.AddUser("alice@pve", "right")
	var guesses atomic.Int64
	r.Sim.OnRequest(func(req pvesim.Request) pvesim.Fault {
		if req.Params["password"] == "hunter2" {
			guesses.Add(1)
		}
		return pvesim.Pass
	})
	stranger := r.Root(rig.Terraform)
	stranger.Header.Del("Authorization")
	var clients sync.WaitGroup
	for range 20 {
		clients.Go(func() {
			for range 15 {
				ctx, hangUp := context.WithTimeout(r.Ctx, 200*time.Millisecond)
				_, _ = stranger.Try(ctx, http.MethodPost, "access/ticket", "username=root@pam&password=hunter2")
				hangUp()
			}
		})
	}
	require.True(t, stranger.Do(http.MethodPost, "access/ticket", "username=alice@pve&password=right").OK())
	require.True(t, r.Root(rig.Terraform).Get("version").OK())
	clients.Wait()
	require.Equal(t, http.StatusUnauthorized, stranger.Do(http.MethodPost, "access/ticket", "username=hunter2&password=alice").Status)

	require.Positive(t, guesses.Load())
	require.Less(t, guesses.Load(), int64(15))
	r.Poll("each is logged", func() bool { return log.Count(`"address":"127.0.0.1","user":"root@pam"`) == int(guesses.Load()) })
	require.Zero(t, log.Count("hunter2"))
}
