package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/expiring"
	"github.com/pvegate/pvegate/internal/pve"
)

// factsFor is how long a change to the cluster's settings may go unnoticed.
const factsFor = 30 * time.Second

// facts caches what was recently read about the cluster. Most of it is kept per caller, since their permissions differ.
type facts struct {
	storages   memo[map[string]pve.Storage]
	datacenter memo[struct{}]
	hidesRange memo[bool]
	volumes    memo[[]string]
	used       memo[int64]
}

type memo[V any] struct{ known expiring.Map[string, V] }

// get returns the cached value if there is one and good accepts it. Otherwise it calls read.
func (m *memo[V]) get(key string, good func(V) bool, read func() (V, error)) (V, error) {
	value, known := m.known.Get(key)
	if known && (good == nil || good(value)) {
		return value, nil
	}
	until := time.Now().Add(factsFor)
	value, err := read()
	if err == nil {
		m.known.Put(key, value, until)
	}
	return value, err
}

// Storages lists those that the caller may see. The list is read afresh if it lacks the one wanted.
func (c *Call) Storages(wanted string) (map[string]pve.Storage, error) {
	return c.Engine.facts.storagesOf(c.Ctx, c.Proxmox, c.Caller, wanted)
}

// Storage describes a storage. It is empty if the job's caller cannot see it.
func (a *Attempt) Storage(ctx context.Context, name string) pve.Storage {
	storages, _ := a.engine.facts.storagesOf(ctx, a.Proxmox, a.Job.Asked.Caller, name)
	return storages[name]
}

func (f *facts) storagesOf(ctx context.Context, proxmox pve.Client, caller, wanted string) (map[string]pve.Storage, error) {
	has := func(storages map[string]pve.Storage) bool { _, ok := storages[wanted]; return ok }
	return f.storages.get(caller, has, func() (map[string]pve.Storage, error) { return proxmox.Storages(ctx) })
}

// Used returns the bytes that a volume took up a moment ago, or 0 if the caller may not ask.
func (c *Call) Used(node, volume string) int64 {
	used, _ := c.Engine.facts.used.get(c.Caller+" "+node+" "+volume, nil, func() (int64, error) {
		used, _ := c.Proxmox.Used(c.Ctx, node, volume) // A refusal is remembered too.
		return used, nil
	})
	return used
}

// ReadDatacenter stores the datacenter's range for all callers, if this one may read it.
func (c *Call) ReadDatacenter() error {
	_, err := c.Engine.facts.datacenter.get(c.Caller, nil, func() (done struct{}, err error) {
		if auditor, err := c.Allowed("/", "Sys.Audit"); !auditor {
			return done, err
		}
		var span limits.Span
		span.From, span.To, err = c.Proxmox.IDRange(c.Ctx)
		if err != nil {
			return done, err
		}
		if known := Read(c, func(v core.View) *limits.Span { return v.IDs().Datacenter() }); known == nil || *known != span {
			_, err = decide(c, c.storeWait(), func(tx *core.Tx) (bool, error) { tx.IDs().SawDatacenter(span); return true, nil })
		}
		return done, err
	})
	return err
}

// RecentVolumes lists the volumes of the job's ID on a storage, as they were up to half a
// minute ago. A listing can take a node seconds, so a burst of jobs shares one.
func (a *Attempt) RecentVolumes(ctx context.Context, storage string) ([]string, error) {
	return a.engine.facts.volumes.get(fmt.Sprint(a.Job.Asked.Caller, " ", a.Job.Node(), " ", storage, " ", a.Job.Asked.VMID), nil, func() ([]string, error) {
		return a.Proxmox.Volumes(ctx, a.Job.Node(), storage, a.Job.Asked.VMID)
	})
}
