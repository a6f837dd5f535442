package capmox

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/luthermonson/go-proxmox"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func TestMain(m *testing.M) {
	proxmox.DefaultWaitInterval = rig.PollEvery
	// The library builds each cloud-init image in the temporary directory, named by VMID.
	dir, err := os.MkdirTemp("", "capmox")
	if err == nil {
		err = os.Setenv("TMPDIR", dir)
	}
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	m.Run()
}

// scene is a rig whose IDs no other test uses.
type scene struct {
	*rig.Rig
	pools  bool
	direct bool
	first  int
	count  int
}

var scenes atomic.Int64

func newScene(t *testing.T, pools bool, o rig.Options) *scene {
	s := &scene{Rig: rig.Start(t, o), pools: pools, first: 10_000 + 1000*int(scenes.Add(1))}
	s.Sim.SetNextIDRange(s.first, s.first+1000)
	return s
}

// withEachToken runs a test with one token for all clusters, and with a pool-limited one for each.
func withEachToken(t *testing.T, o rig.Options, test func(*testing.T, *scene)) {
	for name, pools := range map[string]bool{"one token": false, "pool tokens": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newScene(t, pools, o))
		})
	}
}

// cluster returns a controller whose vmIDRange has that many IDs, or none if 0.
func (s *scene) cluster(ids int) *controller {
	s.count++
	c, token, base := &controller{name: fmt.Sprint("cluster", s.count)}, s.Sim.RootToken(), s.URL(s.count)
	if s.pools {
		c.pool, token = c.name, s.Sim.PoolToken(c.name)
	}
	if s.direct {
		base = s.Sim.URL()
	}
	if c.client = s.GoProxmox(base, token); ids > 0 {
		c.from, c.to = s.first, s.first+ids-1
	}
	return c
}

// requireOnly checks that the clusters' machines, and nothing else, exist and are configured.
func (s *scene) requireOnly(t *testing.T, clusters ...*controller) {
	t.Helper()
	s.AwaitIdle()
	want, got := map[int]string{}, map[int]string{}
	for _, c := range clusters {
		for _, m := range c.machines {
			want[m.vmid] = m.name + " running=true cores=4 resized=true cloud-init=true"
		}
	}
	for _, guest := range s.Sim.Created() {
		got[guest.VMID] = fmt.Sprintf("%s running=%t cores=%s resized=%t cloud-init=%t", guest.Name, guest.Running, guest.Config["cores"],
			strings.Contains(guest.Config["scsi0"], "size=20G"), strings.Contains(guest.Config["boot"], isoDevice))
	}
	require.Equal(t, want, got)
	require.Empty(t, s.Sim.Orphans())
}

func (s *scene) rollThree(ids int) ([]*controller, error) {
	clusters := []*controller{s.cluster(ids), s.cluster(ids), s.cluster(ids)}
	group, ctx := errgroup.WithContext(s.Ctx)
	for _, c := range clusters {
		group.Go(func() error {
			c.add()
			c.add()
			if err := c.converge(ctx); err != nil {
				return err
			}
			return c.roll(ctx, 3)
		})
	}
	return clusters, group.Wait()
}

func TestThreeClustersRollAtOnce(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, ids := range map[string]int{"nextid": 0, "shared range": 20} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for store, replicas := range map[string]int{"embedded": 0, "redis": 3} {
				t.Run(store, func(t *testing.T) {
					withEachToken(t, rig.Options{Replicas: replicas}, func(t *testing.T, s *scene) {
						s.Sim.TimeOutAllocations("", 2)
						clusters, err := s.rollThree(ids)
						require.NoError(t, err)
						s.requireOnly(t, clusters...)
						require.Len(t, s.Sim.Tasks("qmclone"), 15+s.Sim.Stats().LockTimeouts)
						require.Zero(t, strings.Count(s.Log(), `"message":"failed"`), "failed jobs")
					})
				})
			}
			t.Run("fails without the proxy", func(t *testing.T) {
				s := newScene(t, false, rig.Options{})
				s.direct = true
				release := s.Sim.HoldTasks("qmclone")
				go func() { // The gap before a clone takes its ID, held open for two clones.
					_ = s.Sim.WaitFor(s.Ctx, func() bool { return len(s.Sim.Tasks("qmclone")) >= 4 })
					release()
				}()
				_, err := s.rollThree(ids)
				require.Error(t, err)
				require.NoError(t, s.Ctx.Err())
			})
		})
	}
}

func TestARangeWithOneSpareIDKeepsRolling(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	withEachToken(t, rig.Options{}, func(t *testing.T, s *scene) {
		c := s.cluster(3)
		c.add()
		c.add()
		require.NoError(t, c.roll(s.Ctx, 3))

		s.Sim.FailNextTask("qmclone", "clone failed: input/output error")
		wedged := c.add()
		require.ErrorIs(t, c.converge(s.Ctx), errWedged)
		_, err := s.cluster(3).pickID(s.Ctx)
		require.ErrorIs(t, err, errExhausted, "the wedged machine still remembers its ID")
		require.NoError(t, c.remove(s.Ctx, wedged))

		require.NoError(t, c.roll(s.Ctx, 2))
		s.requireOnly(t, c)
	})
}

func TestARepeatedDeleteHitsNoNewVM(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	// The provider repeats a delete 10 s later. What matters is what happens in between.
	repeat := func(t *testing.T, s *scene) (*controller, *machine) {
		c := s.cluster(10)
		old := c.add()
		require.NoError(t, c.converge(s.Ctx))
		for len(s.Sim.Tasks("qmdestroy")) == 0 {
			_, _ = c.deleteOnce(s.Ctx, old) // Without the proxy it fails until the VM has stopped.
			s.AwaitIdle()
		}
		neighbour := *c // Another cluster with the same token and range.
		neighbour.name, neighbour.machines = "neighbour", nil
		fresh := neighbour.add()
		require.NoError(t, neighbour.converge(s.Ctx))
		require.NoError(t, c.remove(s.Ctx, old))
		return &neighbour, fresh
	}
	withEachToken(t, rig.Options{}, func(t *testing.T, s *scene) {
		neighbour, _ := repeat(t, s)
		s.requireOnly(t, neighbour)
	})
	t.Run("it does without the proxy", func(t *testing.T) {
		s := newScene(t, false, rig.Options{})
		s.direct = true
		_, fresh := repeat(t, s)
		_, alive := s.Sim.Guest(fresh.vmid)
		require.False(t, alive)
	})
}

func TestAMachineDeletedWhileItsCloneIsQueuedIsNeverCloned(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	withEachToken(t, rig.Options{YAML: "copies: {local-lvm: 1}"}, func(t *testing.T, s *scene) {
		release := s.Sim.HoldCopies("")
		c := s.cluster(0)
		first, queued := c.add(), c.add()
		require.NoError(t, c.clone(s.Ctx, first))
		require.NoError(t, c.clone(s.Ctx, queued))
		_, err := c.deleteOnce(s.Ctx, queued)
		require.NoError(t, err)
		require.NoError(t, c.remove(s.Ctx, queued))

		release()
		require.NoError(t, c.converge(s.Ctx))
		s.requireOnly(t, c)
		require.Equal(t, 1, s.Sim.Count(pvesim.RouteClone))
	})
}
