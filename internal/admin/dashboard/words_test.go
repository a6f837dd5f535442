package dashboard_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func TestVolumesAndLostQuorumArePutInWords(t *testing.T) {
	testenv.Slow(t)
	r := rig.Start(t, rig.Options{Tune: patient, Sim: pvesim.Config{Nodes: []string{"pve1", "pve2", "pve3"}}})
	b, c := openAsAdmin(t, r), r.Root(rig.Terraform)
	require.True(t, c.Do(http.MethodPost, "nodes/pve1/storage/local-lvm/content", "vmid=700&filename=vm-700-disk-0&size=1G").OK())
	b.awaitText(".hold", "withheld: owns volumes")
	b.awaitText(".hold", "until they are deleted")

	r.Sim.Node("pve1").SetQuorum(false)
	c.AwaitOverview("the node is seen without quorum", func(s status.Status) bool { return c.Get("cluster/nextid").OK() && s.Upstreams[0].NoQuorum })
	b.awaitText(".part", "No quorum")
	b.search("700")
	b.awaitText("#detail .job", "Volume allocation")
}
