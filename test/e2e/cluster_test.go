package e2e

import (
	"context"
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/gateway"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// startBeside starts a replica on the rig's store with other upstreams, which it trusts.
func startBeside(t *testing.T, r *rig.Rig, log zerolog.Logger, upstreams string, more ...string) (*gateway.Gateway, error) {
	environ := slices.DeleteFunc(r.Environ(), func(v string) bool { return strings.HasPrefix(v, "PVEGATE_UPSTREAM") })
	settings, err := config.Load(nil, slices.Concat(environ, more, []string{"PVEGATE_UPSTREAM=" + upstreams, "PVEGATE_UPSTREAM_INSECURE=true"}))
	require.NoError(t, err)
	g, err := gateway.Start(t.Context(), gateway.Options{Settings: settings, Log: log})
	if err == nil {
		t.Cleanup(g.Close)
	}
	return g, err
}

func otherCluster(t *testing.T) *pvesim.Sim {
	sim, err := pvesim.Start(pvesim.Config{})
	require.NoError(t, err)
	t.Cleanup(sim.Close)
	return sim
}

func TestAStoreServesOneCluster(t *testing.T) {
	t.Parallel()
	r, other := rig.Start(t, rig.Options{Replicas: 1, Sim: pvesim.Config{Nodes: []string{"pve1", "pve2"}}}), otherCluster(t)
	start := func(upstreams string, more ...string) error {
		_, err := startBeside(t, r, zerolog.Nop(), upstreams, more...)
		return err
	}
	refusal := start(other.URL())
	require.ErrorContains(t, refusal, "its own --redis-prefix")
	require.NotContains(t, refusal.Error(), "\n")
	require.ErrorContains(t, start(r.Sim.URL()+","+other.URL()), other.URL(), "no company excuses another cluster's CA")
	require.NoError(t, start(other.URL(), "PVEGATE_REDIS_PREFIX=other"))
	require.NoError(t, start(r.Sim.Node("pve2").URL()))

	// So it goes when a cluster has made itself a new CA.
	identity := regexp.MustCompile(`--upstream-same-cluster (\S+)$`).FindStringSubmatch(refusal.Error())[1]
	accept := "PVEGATE_UPSTREAM_SAME_CLUSTER=" + identity
	require.Error(t, start(otherCluster(t).URL(), accept), "the setting accepts one identity only")
	require.NoError(t, start(other.URL(), accept))
	require.NoError(t, start(other.URL()), "the store remembers")
}

func TestANodeWithItsOwnCertificateJoinsBesideAKnownOne(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Replicas: 1})
	node := httptest.NewUnstartedServer(http.NotFoundHandler())
	node.TLS = &tls.Config{Certificates: []tls.Certificate{testenv.NewCertificate(t).TLS}}
	node.StartTLS()
	t.Cleanup(node.Close)

	_, err := startBeside(t, r, zerolog.Nop(), node.URL)
	require.ErrorContains(t, err, "--upstream-same-cluster node-")
	for _, upstreams := range []string{node.URL + "," + r.Sim.URL(), node.URL} {
		_, err = startBeside(t, r, zerolog.Nop(), upstreams)
		require.NoError(t, err)
	}
}

func TestAnotherClusterThatWasDownAtTheStartIsSentNothing(t *testing.T) {
	t.Parallel()
	r, other := rig.Start(t, rig.Options{Replicas: 1}), otherCluster(t)
	other.Node("pve1").Down()
	logged, done := context.WithTimeout(r.Ctx, 30*time.Second)
	defer done()
	log := zerolog.New(t.Output()).Level(zerolog.ErrorLevel).Hook(zerolog.HookFunc(func(_ *zerolog.Event, _ zerolog.Level, message string) {
		if message == "nothing is sent to this Proxmox node" {
			done()
		}
	}))
	g, err := startBeside(t, r, log, other.URL())
	require.NoError(t, err)
	require.NoError(t, other.Node("pve1").Up())

	reply := r.Root("curl").At("https://" + g.Addr().String()).Get("version")
	require.Zero(t, other.Stats().Total())
	require.GreaterOrEqual(t, reply.Status, http.StatusInternalServerError)
	<-logged.Done()
	require.ErrorIs(t, logged.Err(), context.Canceled)
}
