package proxy

import (
	"maps"
	"sync"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
)

// factsFor is how long a change to the cluster's settings may go unnoticed.
const factsFor = 30 * time.Second

// facts caches what callers have been able to read of the cluster's settings.
type facts struct {
	mu       sync.Mutex
	storages map[string]pve.Storage
	ranges   map[string]core.Span // by caller, since not all may read it
	expires  time.Time
}

// lock also drops what has expired.
func (f *facts) lock() {
	f.mu.Lock()
	if time.Now().After(f.expires) {
		f.storages, f.ranges, f.expires = map[string]pve.Storage{}, map[string]core.Span{}, time.Now().Add(factsFor)
	}
}

// storage describes a storage. One that the caller cannot see counts as local.
func (x *exchange) storage(name string) (pve.Storage, error) {
	f := &x.facts
	f.lock()
	storage, known := f.storages[name]
	f.mu.Unlock()
	if known {
		return storage, nil
	}
	listed, err := x.proxmox.Storages(x.ctx())
	f.lock()
	defer f.mu.Unlock()
	maps.Copy(f.storages, listed)
	return listed[name], err
}

// datacenterRange returns the range that binds plain nextid, as far as the caller can read it.
func (x *exchange) datacenterRange() (core.Span, error) {
	f := &x.facts
	f.lock()
	span, known := f.ranges[x.caller]
	f.mu.Unlock()
	if known {
		return span, nil
	}
	var err error
	if span.From, span.To, err = x.proxmox.IDRange(x.ctx()); err != nil {
		return span, err
	}
	f.lock()
	defer f.mu.Unlock()
	f.ranges[x.caller] = span
	return span, nil
}
