package harm

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// numbered joins n copies of a format, each with its number.
func numbered(format, separator string, n int) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, separator)
}

func TestACallWithoutPrivilegeCostsProxmoxFewCalls(t *testing.T) {
	t.Parallel()
	disks := numbered("scsi%d=s%[1]d:1", "&", 4000)
	for name, call := range map[string]struct{ path, form string }{
		"a VM's create":        {vms, "vmid=200&" + disks},
		"a container's create": {"nodes/pve1/lxc", "vmid=200&ostemplate=local:vztmpl/a.tar.zst&" + numbered("mp%d=s%[1]d:1", "&", 4000)},
		"a config write":       {vms + "/300/config", disks},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.Start(t, rig.Options{})
			addVM(r, 300)
			c := r.Caller(r.Sim.BlindToken(), rig.Terraform)
			reply := c.Do(http.MethodPost, call.path, call.form)
			require.LessOrEqual(t, r.Sim.Stats().Total(), 10)
			require.False(t, reply.OK())
			require.Equal(t, c.At(r.Sim.URL()).Do(http.MethodPost, call.path, call.form).Status, reply.Status)
		})
	}
}

func TestACallerWhoMayCreateNothingReservesNothing(t *testing.T) {
	t.Parallel()
	for name, grant := range map[string]string{"no privilege": "NoAccess", "an auditor": "PVEAuditor"} {
		start := func(t *testing.T) (r *rig.Rig, idle, root rig.Caller) {
			t.Parallel()
			r = rig.Start(t, rig.Options{YAML: "id-range: 500-519"})
			token := r.Sim.BlindToken()
			r.Sim.Grant(pve.UserOf(token.ID), "/", grant, true)
			return r, r.Caller(token, rig.Ansible), r.Root(rig.Terraform)
		}
		t.Run(name+" checks an ID", func(t *testing.T) {
			_, idle, root := start(t)
			require.True(t, idle.Check(500).OK())
			require.Equal(t, "OK", root.Run(root.Clone(500, "")))
		})
		t.Run(name+" polls", func(t *testing.T) {
			r, idle, root := start(t)
			own := offered(t, idle.At(r.Sim.URL()))
			for range 25 {
				require.Equal(t, own, offered(t, idle), "Proxmox's own answer")
			}
			require.Zero(t, root.Overview().Counts.Reserved)
			require.Equal(t, 500, offered(t, root))
		})
	}
}

func TestChecksDoNotKeepAnIDForEver(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	// A check of one's own reservation takes 2 s, so this is the shortest time that checks can bridge.
	const checkFor = 3 * time.Second
	r := rig.Start(t, rig.Options{Tune: func(p *limits.Policy) { p.CheckFor = checkFor }, Patience: 15 * checkFor})
	squatter, root := r.Caller(builder(r, "ci@pve"), rig.Ansible), r.Root(rig.Terraform)
	require.True(t, squatter.Check(500).OK())
	var checks sync.WaitGroup
	t.Cleanup(checks.Wait)
	checks.Go(func() {
		for rig.NextPoll(r.Ctx) == nil {
			_, _ = squatter.Try(r.Ctx, http.MethodGet, "cluster/nextid?vmid=500", "")
		}
	})
	require.Contains(t, root.Clone(500, "").Reason, "reserved for another caller")
	r.Poll("root may clone to the ID", func() bool { return root.Clone(500, "").OK() })
}

func TestOneCallerReservesAtMostHalfOfARange(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	for size, share := range map[int]int{300: 150, 120: 100} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			t.Parallel()
			r := rig.Start(t, rig.Options{YAML: fmt.Sprintf("id-range: 1000-%d", 999+size)})
			ids, refusal := offersUntilRefused(t, r.Caller(builder(r, "ci@pve"), rig.Terraform), size)
			require.Equal(t, share, len(ids))
			requireRefusal(t, refusal, "too many unused IDs")
			require.NotContains(t, ids, offered(t, r.Root(rig.Terraform)))
		})
	}
}

// queueAndStop has a pool's token queue a clone to each ID and stop it, unless it is over its limit.
func queueAndStop(t *testing.T, r *rig.Rig, first, count int) {
	t.Helper()
	c := r.Caller(r.Sim.PoolToken("ci"), rig.Capmox)
	for id := first; id < first+count; id++ {
		reply := c.Clone(id, "&pool=ci")
		if !reply.OK() {
			requireRefusal(t, reply, "too many unused IDs")
			continue
		}
		upid := c.Data(reply)
		require.True(t, c.Do(http.MethodDelete, rig.TaskPath(upid), "").OK())
		require.Contains(t, c.Wait(upid), "pvegate: ")
	}
}

func TestStoppedClonesWithholdNothingInAnotherCallersRange(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{YAML: eager + "  team@pve:\n    id-range: 2000-2009\n", Tune: patientTurns})
	busy(r, r.URL(0))
	queueAndStop(t, r, 2000, 10)
	_, refusal := offersUntilRefused(t, r.Caller(builder(r, "team@pve"), rig.Terraform), 10)
	require.Nil(t, refusal)
}

func TestWithheldIDsCountAgainstTheirCallersLimit(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{YAML: eager + "max-reservations: 5\n", Tune: patientTurns})
	busy(r, r.URL(0))
	queueAndStop(t, r, 2000, 12)
	withheld := r.Root(rig.Ansible).Overview().Counts.Withheld
	require.Positive(t, withheld)
	require.LessOrEqual(t, withheld, 5)
}

// fillQueue sends clones with descriptions of each size in turn, until one of that size is refused.
func fillQueue(t *testing.T, c rig.Caller, sizes ...int) {
	t.Helper()
	const first, most = 1000, 300
	id := first
	for _, size := range sizes {
		for ; ; id++ {
			require.Less(t, id, first+most, "the queue took them all")
			if reply := c.Clone(id, "&description="+strings.Repeat("x", size)); !reply.OK() {
				requireRefusal(t, reply, "queue is full")
				break
			}
		}
	}
}

func TestOneCallerCannotFillTheQueueForOthers(t *testing.T) {
	t.Parallel()
	for name, flood := range map[string]struct {
		yaml  string
		sizes []int
	}{
		"with large requests": {sizes: []int{500_000, 50_000, 5000, 1}},
		"with many requests":  {yaml: "queue-length: 12\n", sizes: []int{1}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if flood.yaml == "" {
				testenv.Slow(t)
			}
			r := rig.Start(t, rig.Options{YAML: eager + flood.yaml, Tune: patientTurns, Patience: 5 * time.Minute})
			addVM(r, 300, "shared")
			busy(r, r.URL(0))
			fillQueue(t, r.Caller(builder(r, "ci@pve"), rig.Capmox), flood.sizes...)
			root := r.Root(rig.Terraform)
			require.Equal(t, "OK", root.Run(root.Destroy(300)))
			other := r.Caller(builder(r, "team@pve"), rig.Capmox)
			other.Data(other.Clone(200, "&description="+strings.Repeat("x", flood.sizes[0])))
		})
	}
}
