package faults

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/listener"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// The limits on slow and idle connections are tested in the listener's package.

func TestOversizeRequestIsRefused(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	c := r.Root(rig.Terraform)
	padding := func(total int) string {
		return "&description=" + strings.Repeat("x", total-len("full=1&newid=200&description="))
	}
	requireRefusal(t, c.Clone(200, padding(pve.MaxBody+1)), http.StatusNotImplemented, "for data too large")
	require.Zero(t, r.Sim.Stats().Total())
	require.Equal(t, "OK", c.Run(c.Clone(200, padding(pve.MaxBody))))

	asked := r.Sim.Stats().Total()
	c.Header.Set("X-Padding", strings.Repeat("x", 2*listener.MaxHeaderBytes))
	require.Equal(t, http.StatusRequestHeaderFieldsTooLarge, c.Get("version").Status)
	require.Equal(t, asked, r.Sim.Stats().Total())
}

func TestStrangersLargeBodyIsNotWaitedFor(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	conn, err := tls.Dial("tcp", r.Gates[0].Addr().String(), r.TLS())
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(listener.StallTimeout/2)))
	_, err = fmt.Fprintf(conn, "POST /api2/json/%s HTTP/1.1\r\nHost: a\r\nAuthorization: PVEAPIToken=a@pve!b=c\r\nContent-Length: %d\r\n\r\n", clonePath, pve.MaxBody)
	require.NoError(t, err)
	status, err := bufio.NewReader(conn).ReadString('\n')
	require.NoError(t, err)
	require.Contains(t, status, " 401 ")
}

func TestFullQueueRefusesAtOnceAndRecovers(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, o := range map[string]rig.Options{
		"jobs":  {YAML: "queue-length: 3"},
		"bytes": {Tune: func(p *limits.Policy) { p.QueueBytes = 60_000 }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.Start(t, o)
			c, description := r.Root(rig.Capmox), "&description="+strings.Repeat("x", 10_000)
			release := r.Sim.HoldAllocations("")
			c.Data(c.Clone(200, description))
			last := c.Data(c.Clone(201, description))
			requireRefusal(t, c.Clone(202, description), http.StatusInternalServerError, "pvegate: the queue is full for this caller, with 2 of its jobs")
			require.Equal(t, "running", c.Status(last).Status)
			release()
			require.Equal(t, "OK", c.Wait(last))
			require.Equal(t, "OK", c.Run(c.Clone(202, description)))
		})
	}
}

func TestJobThatWaitsTooLongFailsAndNeverRuns(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := rig.Start(t, rig.Options{YAML: "queue-wait: 3s"})
	capmox, terraform := r.Root(rig.Capmox), r.Root(rig.Terraform)
	release := r.Sim.HoldAllocations("")
	first := terraform.Data(terraform.Clone(200, ""))
	queued := issued(t, capmox, capmox.Clone(201, ""))
	const why = "pvegate: gave up after 3s in the queue for pve1/local-lvm"
	requireRefusal(t, terraform.Clone(202, ""), http.StatusInternalServerError, why)
	require.Equal(t, why, capmox.Wait(queued))
	release()
	require.Equal(t, "OK", capmox.Wait(first))
	r.AwaitIdle()
	require.Equal(t, 1, r.Sim.Count(pvesim.RouteClone))
}

func TestReservationsAreLimitedForEachCaller(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{YAML: "max-reservations: 2"})
	greedy, other := r.Root(rig.Capmox), r.Caller(r.Sim.AddToken("root@pam!other", false), rig.Capmox)
	greedy.Data(greedy.Get("cluster/nextid"))
	greedy.Data(greedy.Check(500))
	requireRefusal(t, greedy.Get("cluster/nextid"), http.StatusInternalServerError, "too many unused IDs reserved")
	requireRefusal(t, greedy.Check(501), http.StatusInternalServerError, "too many unused IDs reserved")
	other.Data(other.Get("cluster/nextid"))

	require.Equal(t, "OK", greedy.Run(greedy.Clone(500, "")))
	greedy.Data(greedy.Get("cluster/nextid"))
}
