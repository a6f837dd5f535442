package upstream

import (
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

const (
	nextID     = "/api2/json/cluster/nextid"
	listNodes  = "GET /nodes"
	listStatus = "GET /cluster/status"
)

// cluster is a simulated Proxmox, and a pool that calls it with token.
type cluster struct {
	*pvesim.Sim
	t     *testing.T
	pool  *Pool
	token pvesim.Token
}

// newCluster starts the named nodes, of which the first few are upstreams.
func newCluster(t *testing.T, upstreams int, tune func(*limits), names ...string) *cluster {
	sim, err := pvesim.Start(pvesim.Config{Nodes: names})
	require.NoError(t, err)
	t.Cleanup(sim.Close)
	var nodes []*fakeNode
	for _, n := range sim.Nodes()[:upstreams] {
		nodes = append(nodes, &fakeNode{url: &url.URL{Scheme: "https", Host: n.Addr()}})
	}
	return &cluster{Sim: sim, t: t, pool: newPool(t, tune, nodes...), token: sim.BlindToken()}
}

func (c *cluster) signed(req *http.Request) *http.Request {
	req.Header.Set("Authorization", c.token.Header())
	return req
}

// get returns the answer once the checks of quorum that the call began are over.
func (c *cluster) get(target string) string {
	c.t.Helper()
	answer := do(c.t, c.pool, c.signed(get(target)))
	for _, n := range c.pool.nodes {
		if done := n.quorumCheck.Load().done; done != nil {
			<-done
		}
	}
	return answer
}

// via returns the upstream that a call reached.
func (c *cluster) via(target string) string {
	reached := make(chan string, 16)
	defer c.OnRequest(func(req pvesim.Request) pvesim.Fault {
		if req.Header.Get("X-Test") != "" {
			reached <- req.Via
		}
		return pvesim.Pass
	})()
	req := c.signed(get(target))
	req.Header.Set("X-Test", "1")
	do(c.t, c.pool, req)
	require.Len(c.t, reached, 1)
	return <-reached
}

// age makes every node's last check of quorum older by d.
func (c *cluster) age(d time.Duration) {
	for _, n := range c.pool.nodes {
		check := *n.quorumCheck.Load()
		check.began = check.began.Add(-d)
		n.quorumCheck.Store(&check)
	}
}

func hourlyQuorum(l *limits) { l.quorumEvery, l.quorumCheck = time.Hour, time.Minute }
