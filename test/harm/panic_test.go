package harm

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/observe"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/observe/findings"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pve/access"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/internal/store/bolt"
	"github.com/pvegate/pvegate/internal/upstream"
	"github.com/pvegate/pvegate/rules"
	"github.com/pvegate/pvegate/test/rig"
)

// In each of these tests, a panic that is not contained ends the whole test program.

type transport func(*http.Request) (*http.Response, error)

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) { return t(r) }

// faulty panics at each call, and counts them.
func faulty(calls *atomic.Int64) transport {
	return func(*http.Request) (*http.Response, error) {
		calls.Add(1)
		panic("at fault")
	}
}

func answer(body string) *http.Response {
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, ContentLength: int64(len(body)), Body: io.NopCloser(strings.NewReader(body))}
}

func TestSupervisingGoesOnAfterAPanic(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Replicas: 1})
	var calls atomic.Int64
	e := engine.Start(engine.Options{Ledger: r.Gates[0].Ledger, Log: zerolog.Nop(), Reachable: func() bool {
		calls.Add(1)
		panic("at fault")
	}})
	defer e.Halt()
	r.Poll("the loops have been started again and again", func() bool { return calls.Load() > 12 })
}

func TestAProbeThatPanicsIsMadeAgain(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{YAML: eager})
	addVM(r, 300, "local-lvm")
	r.Sim.SetOption(300, "lock", "backup")
	c := r.Caller(builder(r, "ci@pve"), rig.Terraform)
	task := c.Data(c.Do(http.MethodPost, vms+"/300/status/start", ""))
	r.Poll("the start waits for the lock", func() bool {
		require.Equal(t, "running", c.Status(task).Status)
		return store.Read(r.Gates[0].Ledger, func(v core.View) bool { return len(slices.Collect(v.Locks().Obstacles())) > 0 })
	})
	var calls atomic.Int64
	e := engine.Start(engine.Options{Rules: rules.Table, Ledger: r.Gates[0].Ledger, Transport: faulty(&calls), Log: zerolog.Nop()})
	defer e.Halt()
	r.Poll("Proxmox is asked again", func() bool { return calls.Load() > 1 })
}

func TestFindingsGoOnAfterAPanic(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	var calls atomic.Int64
	proxmox := access.New(transport(func(req *http.Request) (*http.Response, error) {
		if calls.Load() == 0 {
			return faulty(&calls)(req)
		}
		return answer(`{"data":[{"vmid":9000,"type":"qemu","node":"pve2","template":1}]}`), nil
	}), access.TrustFor)
	w := findings.Start(findings.Options{Ledger: r.Gates[0].Ledger, Access: proxmox, Log: zerolog.Nop()})
	defer w.Close()
	request := httptest.NewRequest(http.MethodPost, "/api2/json/"+clonePath, nil)
	request.Header.Set("Authorization", r.Sim.RootToken().Header())
	target, _ := pve.ParseCall(request.RequestURI)
	for range 2 {
		w.Saw(observe.Answer{
			Call: &engine.Call{Ctx: r.Ctx, Target: target}, Request: request,
			Status: http.StatusInternalServerError, Reason: "unable to find configuration file for VM 9000 on node 'pve1'",
		})
	}
	require.Contains(t, awaitFinding(r.Root(""), string(finding.GuestMissing)).Title, "is on node pve2")
}

func TestACheckOfACredentialThatPanicsFailsAlone(t *testing.T) {
	t.Parallel()
	proxmox := access.New(faulty(new(atomic.Int64)), access.TrustFor)
	client := pve.Client{Transport: proxmox, Credential: pve.Credential{Token: "a@pve!t=secret"}}
	for range 10 { // More than one credential's places at the gate.
		require.ErrorContains(t, proxmox.Verify(t.Context(), client, false), "panic")
	}
}

func TestReadersWhoseSharedCallPanicsAskForThemselves(t *testing.T) {
	t.Parallel()
	const ahead, behind = 3, 5
	var calls atomic.Int64
	panicked := make(chan struct{})
	client := pve.Client{Transport: upstream.ShareLists(transport(func(*http.Request) (*http.Response, error) {
		if calls.Add(1) == ahead+1 {
			close(panicked)
			panic("at fault")
		}
		<-panicked
		return answer(`{"data":[{"vmid":100}]}`), nil
	}))}
	var readers sync.WaitGroup
	for range ahead + behind {
		readers.Go(func() {
			ids, err := client.VisibleIDs(t.Context())
			assert.NoError(t, err)
			assert.Equal(t, []int{100}, ids)
		})
	}
	readers.Wait()
}

// faultyStore panics once, after a commit has been stored.
type faultyStore struct {
	store.Backend
	armed atomic.Bool
}

func (s *faultyStore) Commit(ctx context.Context, c store.Commit) error {
	err := s.Backend.Commit(ctx, c)
	if s.armed.Swap(false) {
		panic("at fault")
	}
	return err
}

func TestTheStoresWriterGoesOnAfterAPanic(t *testing.T) {
	t.Parallel()
	file, err := bolt.Open(filepath.Join(t.TempDir(), "pvegate.db"), store.Retention{})
	require.NoError(t, err)
	defer file.Close()
	backend := &faultyStore{Backend: file}
	ledger, err := store.Open(t.Context(), store.Options{Store: backend, Secret: rig.Secret, Policy: limits.Default(), Log: zerolog.Nop()})
	require.NoError(t, err)
	defer ledger.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	backend.armed.Store(true)
	require.ErrorIs(t, ledger.Do(ctx, func(tx *core.Tx) { tx.Drain(true, "root") }), store.ErrUnavailable)
	draining, err := store.Update(ctx, ledger, func(tx *core.Tx) bool { return tx.Draining() })
	require.NoError(t, err)
	require.True(t, draining, "what was stored has been read back")
}
