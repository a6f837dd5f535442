package busy

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

const (
	stoppedVM, runningVM = "qemu/200", "qemu/201"
	stoppedCT, runningCT = "lxc/300", "lxc/301"

	// promptToken gets an issued task ID at once, so that tests do not sit out its client's usual pause.
	promptToken = "root@pam!prompt"
	promptYAML  = "callers: {'" + promptToken + "': {answer-after: 20ms}, ann@pve: {answer-after: 20ms}, bob@pve: {answer-after: 20ms}}\n"
)

// scene is a cluster with four guests, and one way to reach it.
type scene struct {
	*rig.Rig
	t      *testing.T
	direct bool
	prompt pvesim.Token
}

// start makes a cluster in which no lock times out until the test says so.
func start(t *testing.T, o rig.Options) *scene {
	t.Helper()
	o.YAML += "\n" + promptYAML
	s := &scene{Rig: rig.Start(t, o), t: t}
	s.prompt = s.Sim.AddToken(promptToken, false)
	s.Sim.UpdateTimings(func(t *pvesim.Timings) {
		t.StorageLockTimeout, t.ConfigLockTimeout, t.CloneLockTimeout = time.Hour, time.Hour, time.Hour
		t.SharedLockHold = 0
	})
	for i, running := range []bool{false, true} {
		s.addVM(200+i, "local-lvm", running)
		s.Sim.AddGuest(pvesim.Guest{VMID: 300 + i, Container: true, Running: running, Config: map[string]string{"rootfs": "local-lvm:1"}})
	}
	return s
}

func threeNodes() rig.Options {
	return rig.Options{Sim: pvesim.Config{Nodes: []string{"pve1", "pve2", "pve3"}}}
}

// bothWays runs a test directly against Proxmox, as the control, and through pvegate.
func bothWays(t *testing.T, o rig.Options, test func(*testing.T, *scene)) {
	t.Parallel()
	for _, way := range []string{"direct", "pvegate"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			s := start(t, o)
			s.direct = way == "direct"
			test(t, s)
		})
	}
}

func (s *scene) addVM(id int, storage string, running bool) {
	s.Sim.AddGuest(pvesim.Guest{VMID: id, Running: running, Config: map[string]string{"scsi0": storage + ":1", "agent": "1"}})
}

func (s *scene) guest(id int) pvesim.Guest {
	s.t.Helper()
	g, exists := s.Sim.Guest(id)
	require.True(s.t, exists, "guest %d", id)
	return g
}

// impatient makes each wait for a lock that begins from now on time out, as it does behind slow work.
func (s *scene) impatient() {
	s.Sim.UpdateTimings(func(t *pvesim.Timings) {
		t.StorageLockTimeout, t.ConfigLockTimeout = 200*time.Millisecond, 200*time.Millisecond
	})
}

func (s *scene) clientWith(h habits, token pvesim.Token) client {
	c := client{h, s.Caller(token, h.agent), s.Ctx}
	if s.direct {
		c.caller = c.caller.At(s.Sim.URL())
	}
	return c
}

func (s *scene) client(h habits) client {
	if h.held {
		return s.clientWith(h, s.Sim.RootToken())
	}
	return s.clientWith(h, s.prompt)
}

// stranger is another user, with these privileges everywhere. Ann and Bob are issued their task IDs at once.
func (s *scene) stranger(name string, h habits, privileges ...string) client {
	s.Sim.AddUser(name+"@pve", "password")
	for _, privilege := range privileges {
		s.Sim.Grant(name+"@pve", "/", privilege, true)
	}
	return s.clientWith(h, s.Sim.AddToken(name+"@pve!ci", false))
}

// outsider is someone whose calls never go through pvegate.
func (s *scene) outsider() client {
	c := s.clientWith(terraform, s.Sim.AddToken("root@pam!outsider", false))
	c.caller = c.caller.At(s.Sim.URL())
	return c
}

// task makes a call that must be answered with a task ID.
func (s *scene) task(c client, what call) answer {
	s.t.Helper()
	a := c.send(what)
	require.NotEmpty(s.t, a.upid, "%s: %s", what, a.outcome)
	return a
}

// working starts a task, and holds it in its main step or its copy.
func (s *scene) working(c client, taskType string, what call) (a answer, release func()) {
	s.t.Helper()
	if strings.HasSuffix(taskType, "clone") {
		release = s.Sim.HoldCopies("local-lvm")
	} else {
		release = s.Sim.HoldWork(taskType)
	}
	a = s.task(c, what)
	s.AwaitSim("it is at work", func() bool { return s.Sim.Stats().AtWork+s.Sim.StorageStats("pve1", "local-lvm").Copies > 0 })
	return a, release
}

// backingUp has an outsider's backup hold a guest.
func (s *scene) backingUp(vmid string) (release func()) {
	_, release = s.working(s.outsider(), "vzdump", post("vzdump", "vmid="+vmid))
	return release
}

// allocating has a clone to VM 199 hold a storage's lock.
func (s *scene) allocating(c client, storage string) (release func()) {
	s.t.Helper()
	release = s.Sim.HoldAllocations(storage)
	s.task(c, clone(199, "&storage="+storage))
	s.AwaitSim("the lock is held", func() bool { return s.Sim.StorageStats("pve1", storage).Allocating == 1 })
	return release
}

// shownJob and overview are the parts of the status API that these tests read.
type shownJob struct {
	State    string
	WaitsFor struct {
		Lock    string
		Holders []json.RawMessage
	} `json:"waits_for"`
}

type overview struct {
	Jobs, Recent []shownJob
	Findings     []struct{ Kind string }
	Upstreams    []struct{ Healthy bool }
}

func (s *scene) overview() (o overview) {
	s.t.Helper()
	caller := s.clientWith(terraform, s.Sim.RootToken()).caller
	defer caller.HTTP.CloseIdleConnections()
	reply := caller.Get(admin.Root + "status")
	require.NoError(s.t, json.Unmarshal(reply.Body, &o), reply.Reason)
	require.True(s.t, reply.OK(), reply.Reason)
	return o
}

// awaitWaiting returns once each of the calls is a queued job, and one of them waits for a lock
// whose name begins so. It fails if any of them ends first.
func (s *scene) awaitWaiting(lock string, outcomes ...chan string) {
	s.t.Helper()
	s.Poll("the calls wait for "+lock, func() bool {
		s.requirePending(outcomes...)
		queued := slices.DeleteFunc(s.overview().Jobs, func(j shownJob) bool { return j.State != "queued" })
		return len(queued) >= len(outcomes) && slices.ContainsFunc(queued, func(j shownJob) bool {
			return strings.HasPrefix(j.WaitsFor.Lock, lock) && len(j.WaitsFor.Holders) > 0
		})
	})
}

func (s *scene) requirePending(outcomes ...chan string) {
	s.t.Helper()
	for _, outcome := range outcomes {
		select {
		case text := <-outcome:
			require.FailNow(s.t, "a call did not wait", "it ended with: %s", text)
		default:
		}
	}
}

func (s *scene) requireAll(pattern string, outcomes ...chan string) {
	s.t.Helper()
	for i, outcome := range outcomes {
		require.Regexp(s.t, pattern, <-outcome, "call %d", i)
	}
}

// requireCured checks calls that meet something busy. Directly they are refused.
// Through pvegate they wait for the lock, and succeed after release.
func (s *scene) requireCured(refusal, lock string, release func(), outcomes ...chan string) {
	s.t.Helper()
	if s.direct {
		s.requireAll(refusal, outcomes...)
		return
	}
	s.awaitWaiting(lock, outcomes...)
	release()
	s.requireAll("^OK$", outcomes...)
}

// settle waits until no job is left, and no task runs.
func (s *scene) settle() {
	s.t.Helper()
	s.Poll("no job is left", func() bool { return s.direct || len(s.overview().Jobs) == 0 })
	require.NoError(s.t, s.Sim.WaitIdle(s.Ctx))
}

func (s *scene) exists(id int) bool {
	_, exists := s.Sim.Guest(id)
	return exists
}

// either picks what is expected of this way.
func (s *scene) either(direct, throughPvegate string) string {
	if s.direct {
		return direct
	}
	return throughPvegate
}

// awaitHurried returns once a call that is no job waits for a queued one.
func (s *scene) awaitHurried() {
	s.t.Helper()
	s.Await("a job has moved to the front", func(v core.View) bool {
		return slices.ContainsFunc(v.Locks().Queue(), func(j *job.Job) bool { return j.Control.Hurried })
	})
}
