package engine_test

import (
	"context"
	"net/http"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/internal/store/bolt"
)

const (
	node   = "pve1"
	vmid   = 100
	caller = "ci@pve!tests"
	// attempts is how often these tests' policy lets a step be sent.
	attempts = 3
)

var (
	credential = pve.Credential{Token: caller + "=secret"}
	// kind covers all the steps in these tests. A step's name is also its kind, the end of its path and the type of its task.
	kind = &engine.Kind{Tasks: map[string]string{"first": "first", "second": "second", "third": "third", "undo1": "undo1", "undo2": "undo2"}}
)

// countedStore counts the commits that a real store has applied.
type countedStore struct {
	store.Backend
	commits atomic.Int64
}

func (s *countedStore) Commit(ctx context.Context, c store.Commit) error {
	err := s.Backend.Commit(ctx, c)
	if err == nil {
		s.commits.Add(1)
	}
	return err
}

// rig is an engine with an embedded store, in front of a scripted Proxmox.
type rig struct {
	t *testing.T
	// ctx ends the waits of a test that would otherwise hang.
	ctx     context.Context
	proxmox *proxmox
	path    string
	store   *countedStore
	engine  *engine.Engine
}

func newRig(t *testing.T, s script) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	t.Cleanup(cancel)
	r := &rig{t: t, ctx: ctx, proxmox: newProxmox(t, s), path: filepath.Join(t.TempDir(), "store.db")}
	r.start()
	t.Cleanup(r.crash)
	return r
}

// start opens the store's file and runs a new engine on it, as a new process would.
func (r *rig) start() {
	backend, err := bolt.Open(r.path, store.Retention{})
	require.NoError(r.t, err)
	r.store = &countedStore{Backend: backend}
	policy := limits.Default()
	policy.Backoff, policy.Attempts = time.Millisecond, attempts
	ledger, err := store.Open(r.ctx, store.Options{Store: r.store, Secret: "a secret that is only for these tests", Policy: policy, Log: zerolog.Nop()})
	require.NoError(r.t, err)
	yes := func() bool { return true }
	r.engine = engine.Start(engine.Options{
		Rules: engine.Rules{Routes: []engine.Route{{Kind: kind}}}, Ledger: ledger, Transport: r.proxmox, Log: zerolog.Nop(),
		Reachable: yes, Quorate: yes, LacksQuorum: func(string) bool { return false }, LocalNode: func() string { return node },
	})
}

// crash ends the engine with no hand-over, and closes the store.
func (r *rig) crash() {
	r.engine.Halt()
	r.engine.Ledger.Close()
	require.NoError(r.t, r.store.Close())
}

// stop ends the engine in good order, and closes the store.
func (r *rig) stop() {
	require.NoError(r.t, r.engine.Stop(r.ctx))
	r.crash()
}

// endings are the two ways in which an engine can make way for another.
var endings = map[string]func(*rig){"stop": (*rig).stop, "crash": (*rig).crash}

func targetOf(name string) string { return "/api2/json/nodes/pve1/qemu/100/" + name }

// plan makes a job that sends "first", and then the later steps.
func plan(then ...engine.LaterStep) *engine.Plan {
	p := &engine.Plan{
		Asked:     job.Request{Kind: "first", Caller: caller, Node: node, GuestType: "qemu", VMID: vmid},
		TaskAbout: strconv.Itoa(vmid), Then: then,
	}
	p.Step.Take(job.NodeLock(node), job.Shared)
	p.Step.Take(job.GuestLock(vmid), job.Exclusive)
	return p
}

func step(name string) engine.LaterStep {
	return engine.LaterStep{Step: job.Step{Kind: name, Node: node}, Method: http.MethodPost, Action: name}
}

func undo(name string) engine.LaterStep {
	s := step(name)
	s.Step.Undo = true
	return s
}

// call is the client's request for the first step.
func (r *rig) call() *engine.Call {
	target, _ := pve.ParseCall(targetOf("first"))
	return &engine.Call{
		Engine: r.engine, Ctx: r.ctx, Arrived: time.Now(), Method: http.MethodPost, Target: target, Caller: caller,
		Proxmox: pve.Client{Transport: r.proxmox, Credential: credential}, Queued: func() {},
	}
}

// submit returns the task ID that the plan's client is given.
func (r *rig) submit(p *engine.Plan) string {
	r.t.Helper()
	result := r.engine.Submit(r.call(), p)
	require.NoError(r.t, result.Err)
	require.NotNil(r.t, result.Reply, "the call was passed through")
	taskID, ok := result.Reply.Task()
	require.True(r.t, ok, "the reply has no task ID: %s", result.Reply.Body)
	return taskID
}

// await returns the job with that task ID once it meets a condition, or has ended.
func (r *rig) await(taskID string, reached func(*job.Job) bool) *job.Job {
	r.t.Helper()
	changed, stop := r.engine.Ledger.Watch(store.AnyKey)
	defer stop()
	for {
		j, err := r.engine.Ledger.JobByTask(r.ctx, taskID)
		require.NoError(r.t, err)
		require.NotNil(r.t, j, "no job has the client's task ID")
		if j.Finished() || reached(j) {
			return j
		}
		select {
		case <-changed:
		case <-r.ctx.Done():
			require.FailNow(r.t, "the job is stuck", "it is %s at step %d, and its log is %q", j.State, j.At+1, j.Log)
		}
	}
}

// awaitStep waits until the job has the named step in hand, in that state.
func (r *rig) awaitStep(taskID, name string, state job.State) {
	r.t.Helper()
	j := r.await(taskID, func(j *job.Job) bool { return j.Kind() == name && j.State == state })
	require.Equal(r.t, state, j.State, j.End.Exit)
}

// requireEnd waits for the job's end, and checks it and all the writes that Proxmox has had. The exit "OK" means success.
func (r *rig) requireEnd(taskID, exit string, writes ...string) *job.Job {
	r.t.Helper()
	j := r.await(taskID, (*job.Job).Finished)
	require.Equal(r.t, exit, j.End.Exit)
	require.Equal(r.t, exit == "OK", j.State == job.Done, "the job is %s", j.State)
	require.Equal(r.t, writes, r.proxmox.writesSeen())
	require.Zero(r.t, store.Read(r.engine.Ledger, core.View.Unfinished))
	return j
}
