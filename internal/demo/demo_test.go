package demo

import (
	"bytes"
	"net/http"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/test/testenv"
)

func TestTheDemoReportsWhatTheSimulatorsHold(t *testing.T) {
	testenv.Slow(t)
	t.Setenv("PVEGATE_REDIS_URL", "not a URL, and not the demo's to read")
	d, err := Start(t.Context(), Options{Listen: "127.0.0.1:0", SimulatorListen: "127.0.0.1:0"})
	require.NoError(t, err)
	defer d.Close()
	var out bytes.Buffer
	require.NoError(t, d.Run(t.Context(), &out))

	require.Len(t, regexp.MustCompile(`VMs made +\d of 10 +10 of 10\n`).FindAll(out.Bytes(), -1), 2, out.String())
	require.Contains(t, out.String(), "pve-storage-local-lvm' - got timeout")
	require.Len(t, d.proxied.sim.Created(), 20)
	require.Less(t, len(d.direct.sim.Created()), 19)

	d.Invite(&out)
	printed := regexp.MustCompile(`URL +https://(\S+)\n +Token +(\S+)`).FindStringSubmatch(out.String())
	visitor := pve.Client{Transport: &side{addr: printed[1], transport: d.proxied.transport}, Credential: pve.Credential{Token: printed[2]}}
	reply, err := visitor.Do(t.Context(), pve.Request{Method: http.MethodPost, Target: "/api2/json/nodes/pve1/qemu/9000/clone", Body: []byte("name=hello")})
	require.NoError(t, err)
	require.NotEmpty(t, reply.Header.Get("X-Pvegate-Vmid"), reply.Reason)
}
