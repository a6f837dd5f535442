package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/admin"
	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/internal/store/bolt"
	"github.com/pvegate/pvegate/internal/store/migrate/upgrade"
	"github.com/pvegate/pvegate/internal/store/redis"
	"github.com/pvegate/pvegate/rules"
)

// retention is how long, and for how many jobs, the history is kept and a task ID answers. With Redis's
// overhead and the live records, Bytes must stay well inside the shipped Redis's maxmemory.
func retention(s config.Settings) store.Retention {
	return store.Retention{Age: s.HistoryKeep, Records: core.ArchiveRecords, Bytes: 128 << 20}
}

// OpenStore opens the store that the settings name.
func OpenStore(ctx context.Context, s config.Settings, log zerolog.Logger) (store.Backend, error) {
	if s.RedisURL != "" {
		shared, err := redis.Open(ctx, redis.Options{
			URL: s.RedisURL, Prefix: s.RedisPrefix, CAFile: s.RedisCA, Replicas: s.RedisReplicas, Keep: retention(s), Log: log,
		})
		if _, unreachable := errors.AsType[net.Error](err); unreachable {
			err = fmt.Errorf("%w: start Redis, or correct --redis-url", err)
		}
		return shared, err
	}
	if err := os.MkdirAll(s.DataDir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the data directory (%w): set --data-dir to one that is writable", err)
	}
	return bolt.Open(DataFile(s), retention(s))
}

func (g *Gateway) openLedger(ctx context.Context, o Options) error {
	secret, err := o.Settings.Secret()
	if err != nil {
		return err
	}
	g.operator = admin.OperatorLogin(secret)
	putBack := o.Settings.RedisURL == "" && bolt.WasPutBack(DataFile(o.Settings))
	records, err := OpenStore(ctx, o.Settings, o.Log)
	if err != nil {
		return err
	}
	g.records, g.closers = records, append(g.closers, func() { _ = records.Close() })
	if warning := IgnoredDataFile(o.Settings); warning != "" {
		o.Log.Warn().Msg(warning)
	}
	if err := upgrade.Run(ctx, records, upgrade.Options{Secret: secret, BackupFile: upgradeBackupFile(o.Settings), Log: o.Log}); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, storeOpensWithin)
	defer cancel()
	g.Ledger, err = store.Open(ctx, store.Options{
		Store: records, Replicated: o.Settings.RedisReplicas > 0, Secret: secret, Policy: policyOf(o.Settings, o.Tune), Log: o.Log,
	})
	if err == nil {
		g.closers = append(g.closers, g.Ledger.Close)
	}
	if err == nil && putBack {
		err = g.Ledger.Do(ctx, (*core.Tx).Restored)
	}
	return err
}

func policyOf(s config.Settings, tune func(*limits.Policy)) limits.Policy {
	policy := limits.Default()
	policy.QueueWait, policy.QueueLength, policy.NodeDown = s.QueueWait, s.QueueLength, s.NodeDownLimit
	policy.Reservations, policy.Copies, policy.GuestWait = s.MaxReservations, s.Copies, s.GuestWait
	policy.Clients, policy.IDs, policy.Callers = rules.Table.Clients, s.IDs, s.Callers
	if policy.FailedFor, policy.NoReuse = s.ReuseAfterFailure, s.ReuseAfter == config.Never; !policy.NoReuse {
		policy.DestroyedFor = s.ReuseAfter
	}
	policy.HistoryKeep, policy.Watch = s.HistoryKeep, s.Mode == config.WatchMode
	if tune != nil {
		tune(&policy)
	}
	return policy
}
