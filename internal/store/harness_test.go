package store

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
)

const secret = "a secret key for tests, 32 or more characters"

var errCut = errors.New("the line is cut")

// line is one replica's way to a shared store. It can be cut, or moved to another store.
type line struct {
	to  atomic.Pointer[Backend]
	cut atomic.Bool
	// mute is how many commits are applied and then reported as failed.
	mute atomic.Int32
	// skew is how far the store's clock is ahead of this host's.
	skew atomic.Int64
	// lag is how long a reading takes.
	lag atomic.Int64
}

func (n *line) moveTo(s Backend) { n.to.Store(&s) }
func (n *line) store() Backend   { return *n.to.Load() }
func (n *line) Shared() bool     { return true }
func (n *line) Close() error     { return nil }

func (n *line) Since(ctx context.Context, v Version) (Changes, error) {
	if n.cut.Load() {
		return Changes{}, errCut
	}
	time.Sleep(time.Duration(n.lag.Load()))
	changes, err := n.store().Since(ctx, v)
	changes.Now = changes.Now.Add(time.Duration(n.skew.Load()))
	return changes, err
}

func (n *line) Commit(ctx context.Context, c Commit) error {
	if n.cut.Load() {
		return errCut
	}
	if err := n.store().Commit(ctx, c); err != nil || n.mute.Load() == 0 {
		return err
	}
	n.mute.Add(-1)
	return errCut
}

func (n *line) Wait(ctx context.Context, v Version) error {
	if n.cut.Load() {
		return errCut
	}
	return n.store().Wait(ctx, v)
}

func (n *line) Archived(ctx context.Context, key string) ([]byte, error) {
	return n.store().Archived(ctx, key)
}

func (n *line) ScanArchive(ctx context.Context, visit func(Record) bool) error {
	return n.store().ScanArchive(ctx, visit)
}

// NewBackend opens an empty backend. backend_test.go sets it, as the backends import this package.
var NewBackend func(t *testing.T) Backend

func newStore(t *testing.T) Backend { return NewBackend(t) }

// recorder keeps a store's commits, so that a Redis replica's lagging copy can be made of them.
type recorder struct {
	Backend
	commits chan Commit
}

func newRecorder(t *testing.T) recorder { return recorder{newStore(t), make(chan Commit, 1000)} }

func (r recorder) Commit(ctx context.Context, c Commit) error {
	err := r.Backend.Commit(ctx, c)
	if err == nil {
		r.commits <- c
	}
	return err
}

// fork returns a store with the history so far. It can be called once.
func (r recorder) fork(t *testing.T) Backend {
	s := newStore(t)
	for len(r.commits) > 0 {
		require.NoError(t, s.Commit(t.Context(), <-r.commits))
	}
	return s
}

type replica struct {
	*Ledger
	*line
	t *testing.T
}

func open(t *testing.T, s Backend, tune ...func(*Options)) replica {
	n := &line{}
	n.moveTo(s)
	o := Options{Store: n, Secret: secret, Policy: limits.Default(), Log: zerolog.Nop()}
	for _, change := range tune {
		change(&o)
	}
	l, err := Open(t.Context(), o)
	require.NoError(t, err)
	t.Cleanup(l.Close)
	return replica{l, n, t}
}

func (r replica) do(decide func(*core.Tx)) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	require.NoError(r.t, r.Do(ctx, decide))
}

// job returns a job as the store has it once nothing is being restored.
func (r replica) job(id string) (j *job.Job) {
	r.t.Helper()
	r.do(func(tx *core.Tx) { j = tx.Job(id) })
	return j
}

// promise queues a clone whose client has its task ID.
func (r replica) promise(id string, vmid int) {
	r.do(func(tx *core.Tx) {
		j := job.Job{ID: id, Reply: job.Reply{IDToIssue: spare(id)}}
		j.Asked = job.Request{Caller: "a@pve", Node: "pve1", GuestType: "qemu", VMID: vmid, Effect: job.Makes}
		j.Steps = []job.Step{{Class: job.Bulk}}
		j.Take(job.NodeLock("pve1"), job.Shared)
		j.Take(job.GuestLock(vmid), job.Exclusive)
		if _, err := tx.Admit(core.Application{Job: j}); err == nil {
			tx.Issue(id, func(*job.Job) string { return "waiting" })
			tx.Leave(core.Departure{Job: id, Answered: true})
		}
	})
}

func spare(id string) string {
	return fmt.Sprintf("UPID:pve1:40000001:00000001:00000001:qmclone:%s:a@pve:", id)
}

func schedule(tx *core.Tx) { tx.Schedule(true) }

func finish(id string) func(*core.Tx) {
	return func(tx *core.Tx) {
		tx.Conclude(tx.Job(id).Run(), core.Result{Outcome: job.Succeeded, Exit: "OK"})
	}
}
