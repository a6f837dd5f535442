package demo

import (
	"bytes"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin"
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

	t.Log(out.String())
	require.Len(t, regexp.MustCompile(`VMs made +\d of 10 +10 of 10\n`).FindAll(out.Bytes(), 2), 2)
	require.Regexp(t, `VMs running +\d of 10 +10 of 10\n`, out.String())
	require.Contains(t, out.String(), "pve-storage-local-lvm' - got timeout")
	require.Equal(t, len(rounds), strings.Count(out.String(), "through pvegate [##########]"))
	require.Regexp(t, `VMs made +4 of 10 +10 of 10\n +nodes with VMs +1 of 3 +3 of 3\n`, out.String())
	require.Contains(t, out.String(), "(VM uses local storage)")
	require.Len(t, d.proxied.sim.Created(), 40)
	require.Less(t, len(d.direct.sim.Created()), 33)

	d.Invite(&out)
	printed := func(pattern string) string { return regexp.MustCompile(pattern).FindStringSubmatch(out.String())[1] }
	client := pve.Client{Transport: &side{addr: printed(`URL +https://(\S+)`), transport: d.proxied.transport}}
	send := func(method, target, form string) []byte {
		reply, err := client.Do(t.Context(), pve.Request{Method: method, Target: target, Body: []byte(form)})
		require.NoError(t, err)
		require.True(t, reply.OK(), reply.Reason)
		return reply.Body
	}
	send(http.MethodPost, "/api2/json/access/ticket", "username="+printed(`User +(\S+)`)+"&password="+printed(`Password +(\S+)`))
	client.Credential.Token = printed(`Token +(\S+)`)
	send(http.MethodPost, printed(`(/api2/\S+)`), strings.ReplaceAll(printed(`-d (.*) https`), " -d ", "&"))
	require.Eventually(t, func() bool {
		return bytes.Contains(send(http.MethodGet, admin.Root+"status", ""), []byte(`"percent":`))
	}, time.Minute, pollEvery, "the dashboard has progress to show")
}
