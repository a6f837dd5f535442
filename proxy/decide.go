package proxy

import (
	"cmp"
	"context"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/store"
)

// busyStoreWait is how much longer a call waits for a store that is slow but not down.
const busyStoreWait = 30 * time.Second

// decide puts a question to the rules, and waits for the store for as long as
// the client can.
func decide[T any](x *exchange, rule func(*core.Tx) (T, error)) (T, error) {
	ctx, cancel := context.WithCancel(x.ctx())
	defer cancel()
	patience := cmp.Or(x.client.StoreWait, x.Ledger.Policy().QueueWait)
	impatient := time.AfterFunc(patience, func() {
		if _, err := x.Ledger.Health(); err != nil {
			cancel()
		}
	})
	defer impatient.Stop()
	ctx, cancelBusy := context.WithTimeout(ctx, patience+busyStoreWait)
	defer cancelBusy()

	type answer struct {
		value T
		err   error
	}
	a, err := store.Update(ctx, x.Ledger, func(tx *core.Tx) answer {
		value, err := rule(tx)
		return answer{value, err}
	})
	return a.value, cmp.Or(err, a.err)
}

// awaitStore comes before asking Proxmox, whose answer would go stale during an outage.
func (x *exchange) awaitStore() error {
	if _, err := x.Ledger.Health(); err == nil {
		return nil
	}
	if err := x.verify(); err != nil {
		return err
	}
	_, err := decide(x, func(*core.Tx) (bool, error) { return true, nil })
	return err
}

// recall answers from the freshest records to be had without waiting for the store.
func recall[T any](x *exchange, read func(core.View) T) T {
	_ = x.Ledger.Fresh(x.ctx()) // A copy that may be stale beats failing a call that could pass.
	return store.Read(x.Ledger, read)
}
