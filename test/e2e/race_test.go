package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/luthermonson/go-proxmox"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// parallel runs n calls at once and returns the errors among them.
func parallel(n int, call func(i int) error) []error {
	var wg sync.WaitGroup
	var mu sync.Mutex
	var errs []error
	for i := range n {
		wg.Go(func() {
			if err := call(i); err != nil {
				mu.Lock()
				defer mu.Unlock()
				errs = append(errs, err)
			}
		})
	}
	wg.Wait()
	return errs
}

func nextID(ctx context.Context, client *proxmox.Client) (int, error) {
	return (&proxmox.Cluster{}).New(client).NextID(ctx)
}

func startClone(ctx context.Context, client *proxmox.Client, node string, source int, options proxmox.VirtualMachineCloneOptions) (*proxmox.Task, error) {
	template, err := client.NodeRef(node).VirtualMachine(ctx, source)
	if err != nil {
		return nil, err
	}
	options.Full = true
	_, task, err := template.Clone(ctx, &options)
	return task, err
}

func finish(ctx context.Context, task *proxmox.Task, err error) error {
	if err != nil {
		return err
	}
	if err := task.Wait(ctx, 4*rig.PollEvery, 2*time.Minute); err != nil {
		return err
	}
	if !task.IsSuccessful {
		return errors.New(task.ExitStatus)
	}
	return nil
}

func clone(ctx context.Context, client *proxmox.Client, node string, source int, options proxmox.VirtualMachineCloneOptions) error {
	task, err := startClone(ctx, client, node, source, options)
	return finish(ctx, task, err)
}

// provision has n workers each ask for an ID and then clone, as separate tools would.
func provision(r *rig.Rig, n int, base func(i int) string) []error {
	var asked sync.WaitGroup
	asked.Add(n)
	return parallel(n, func(i int) error {
		client := r.GoProxmox(base(i), r.Sim.RootToken())
		id, err := nextID(r.Ctx, client)
		asked.Done()
		asked.Wait()
		if err != nil {
			return err
		}
		return clone(r.Ctx, client, "pve1", rig.Template, proxmox.VirtualMachineCloneOptions{NewID: id, Name: fmt.Sprint("worker-", i)})
	})
}

func createdNames(r *rig.Rig) map[string]bool {
	names := map[string]bool{}
	for _, guest := range r.Sim.Created() {
		names[guest.Name] = true
	}
	return names
}

func TestFiftyParallelClonesMakeFiftyVMs(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	rig.OnBothStores(t, rig.Options{}, func(t *testing.T, r *rig.Rig) {
		require.Empty(t, provision(r, 50, r.URL))
		require.Len(t, createdNames(r), 50)
		require.Equal(t, 50, r.Sim.Count(pvesim.RouteClone))
	})
	t.Run("fails without the proxy", func(t *testing.T) {
		r := rig.Start(t, rig.Options{})
		require.Len(t, provision(r, 50, func(int) string { return r.Sim.URL() }), 49)
		require.Len(t, createdNames(r), 1)
	})
}

// slowStorage allocates in 3 s against a 10 s timeout, at a tenth of the scale.
func slowStorage() rig.Options {
	timings := pvesim.Fast()
	timings.Allocate, timings.StorageLockTimeout = 300*time.Millisecond, time.Second
	return rig.Options{Sim: pvesim.Config{Timings: timings}, Tune: func(p *limits.Policy) { p.LockTimeout = time.Second }}
}

func TestTenClonesOnSlowStorageAllSucceed(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	cloneTen := func(r *rig.Rig, base func(int) string) []error {
		return parallel(10, func(i int) error {
			return clone(r.Ctx, r.GoProxmox(base(i), r.Sim.RootToken()), "pve1", rig.Template, proxmox.VirtualMachineCloneOptions{NewID: 200 + i})
		})
	}
	rig.OnBothStores(t, slowStorage(), func(t *testing.T, r *rig.Rig) {
		require.Empty(t, cloneTen(r, r.URL))
		require.Len(t, r.Sim.Created(), 10)
		require.LessOrEqual(t, r.Sim.StorageStats("pve1", "local-lvm").PeakWaiters, 1)
	})
	t.Run("fails without the proxy", func(t *testing.T) {
		r := rig.Start(t, slowStorage())
		errs := cloneTen(r, func(int) string { return r.Sim.URL() })
		require.NotEmpty(t, errs)
		require.ErrorContains(t, errs[0], "got timeout")
	})
}

func TestTwoStoragesWorkAtTheSameTime(t *testing.T) {
	t.Parallel()
	rig.OnBothStores(t, rig.Options{}, func(t *testing.T, r *rig.Rig) {
		release := r.Sim.HoldAllocations("")
		done := make(chan []error)
		go func() {
			done <- parallel(4, func(i int) error {
				options := proxmox.VirtualMachineCloneOptions{NewID: 200 + i, Storage: []string{"local", "local-lvm"}[i%2]}
				return clone(r.Ctx, r.GoProxmox(r.URL(i), r.Sim.RootToken()), "pve1", rig.Template, options)
			})
		}()
		r.AwaitSim("both storages allocate at once", func() bool {
			return r.Sim.StorageStats("pve1", "local").Allocating+r.Sim.StorageStats("pve1", "local-lvm").Allocating == 2
		})
		r.AwaitEvents(event.JobQueued, 4)
		require.Equal(t, 2, r.Sim.Count(pvesim.RouteClone))
		release()
		require.Empty(t, <-done)
	})
}

func TestSharedStorageIsOneLaneFromEveryNode(t *testing.T) {
	t.Parallel()
	options := rig.Options{Sim: pvesim.Config{Nodes: []string{"pve1", "pve2"}}}
	contend := func(t *testing.T, r *rig.Rig, base func(int) string, arrived func()) int {
		r.Sim.AddTemplate("pve1", 9001, "shared")
		r.Sim.AddTemplate("pve2", 9002, "shared")
		release := r.Sim.HoldAllocations("shared")
		done := make(chan []error)
		go func() {
			done <- parallel(6, func(i int) error {
				client := r.GoProxmox(base(i), r.Sim.RootToken())
				return clone(r.Ctx, client, fmt.Sprint("pve", 1+i%2), 9001+i%2, proxmox.VirtualMachineCloneOptions{NewID: 200 + i})
			})
		}()
		arrived()
		release()
		require.Empty(t, <-done)
		return r.Sim.StorageStats("pve1", "shared").PeakWaiters
	}
	rig.OnBothStores(t, options, func(t *testing.T, r *rig.Rig) {
		require.Zero(t, contend(t, r, r.URL, func() { r.AwaitEvents(event.JobQueued, 6) }))
		for _, e := range r.Events(event.JobStarted) {
			require.Equal(t, "shared", e.Job.LaneNames())
		}
	})
	t.Run("contends without the proxy", func(t *testing.T) {
		r := rig.Start(t, options)
		allWait := func() {
			r.AwaitSim("five wait for the lock", func() bool { return r.Sim.StorageStats("pve1", "shared").Waiters == 5 })
		}
		require.Equal(t, 5, contend(t, r, func(int) string { return r.Sim.URL() }, allWait))
	})
}

func TestOneOfTenRequestsForAnIDReachesProxmox(t *testing.T) {
	t.Parallel()
	// Held tasks keep the ID free in Proxmox's eyes, which is the gap that clones race in.
	contest := func(r *rig.Rig, base func(int) string) []error {
		defer r.Sim.HoldTasks("qmclone")()
		return parallel(10, func(i int) error {
			client := r.GoProxmox(base(i), r.Sim.RootToken())
			_, err := startClone(r.Ctx, client, "pve1", rig.Template, proxmox.VirtualMachineCloneOptions{NewID: 300, Name: "same"})
			return err
		})
	}
	rig.OnBothStores(t, rig.Options{}, func(t *testing.T, r *rig.Rig) {
		errs := contest(r, r.URL)
		require.Len(t, errs, 9)
		for _, err := range errs {
			require.ErrorContains(t, err, "unable to create VM 300: config file already exists")
		}
		r.AwaitIdle()
		require.Equal(t, 1, r.Sim.Count(pvesim.RouteClone))

		refusal := r.Root(rig.Terraform).Clone(300, "")
		require.Equal(t, http.StatusBadRequest, refusal.Status)
		require.Equal(t, "unable to create VM 300: config file already exists (pvegate: a guest has this ID)", refusal.Reason)
		require.JSONEq(t, fmt.Sprintf(`{"data":null,"message":%q}`, refusal.Reason+"\n"), string(refusal.Body))
	})
	t.Run("all ten get a task without the proxy", func(t *testing.T) {
		r := rig.Start(t, rig.Options{})
		require.Empty(t, contest(r, func(int) string { return r.Sim.URL() }))
		require.Len(t, r.Sim.Tasks("qmclone"), 10)
	})
}
