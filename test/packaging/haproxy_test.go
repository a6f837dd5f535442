//go:build packaging && linux

package packaging

import (
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/testenv"
)

func TestHAProxyPassesTheClientsAddressAndOutlivesAReplica(t *testing.T) {
	haproxy, program := testenv.Program(t, "haproxy"), unpack(t, release(t, "v1.0.0"))+"/pvegate"
	redis := testenv.Redis(t)
	sim, node := startProxmox(t, "")
	var addresses sync.Map
	sim.OnRequest(func(r pvesim.Request) pvesim.Fault {
		if r.Is(pvesim.RouteClone) {
			addresses.Store(r.NewID, r.Header.Get("X-Forwarded-For"))
		}
		return pvesim.Pass
	})

	dir := t.TempDir()
	var replicas []process
	for _, host := range []string{"127.0.0.11", "127.0.0.12"} {
		replicas = append(replicas, start(t, command("", "PVEGATE_SECRET_KEY="+strings.Repeat("k", 32), program, "serve",
			"--upstream", node.Addr(), "--upstream-fingerprint", node.Fingerprint(), "--redis-url", redis.URL, "--data-dir", dir+"/"+host,
			"--listen", host+":8006", "--admin-listen", host+":9806", "--trusted-proxy", "127.0.0.1", "--tls-name", "pvegate.example.com")))
		awaitOK(t, "http://"+host+":9806/readyz")
	}
	writeFile(t, dir+"/haproxy.cfg", strings.NewReplacer("192.0.2.", "127.0.0.", "bind :", "bind 127.0.0.10:").Replace(readFile(t, checkout+"/deploy/haproxy.cfg")))
	balancer := start(t, command("", haproxy, "-db", "-f", dir+"/haproxy.cfg"))
	require.Eventually(t, func() bool {
		conn, err := net.Dial("tcp", "127.0.0.10:8006")
		return err == nil && conn.Close() == nil
	}, patience, tick)

	api := newClient(t, sim, "127.0.0.10:8006", "pvegate.example.com", run(t, "", program, "cert", "--data-dir", dir+"/127.0.0.11"))
	api.transport.DialContext = (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 99)}}).DialContext
	for range 4 {
		call[struct{}](t, api, http.MethodGet, "/version")
	}
	balancer.printed(`127\.0\.0\.99.* replicas/a`)
	balancer.printed(`127\.0\.0\.99.* replicas/b`)
	api.clone(t)

	require.NoError(t, replicas[0].stop())
	api.clone(t)
	for _, guest := range sim.Created() {
		address, _ := addresses.Load(guest.VMID)
		require.Equal(t, "127.0.0.99", address)
	}
}
