package operate

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func TestMain(m *testing.M) {
	testenv.RunManyAtOnce()
	m.Run()
}

func newService(t *testing.T, env ...string) *Service {
	testenv.Slow(t)
	t.Parallel()
	program := testenv.Binary(t) // Before the rig's time begins to run.
	return NewService(t, rig.Start(t, rig.Options{Sim: pvesim.Config{Storages: []pvesim.Storage{{ID: "local-lvm"}}}}), program, env...)
}

// provision makes one VM with the calls of bpg's provider. Like that, it gives up at the first error.
func provision(s *Service, c rig.Caller) (vmid int, err error) {
	call := func(method, path, form string) (reply *pve.Reply) {
		if err == nil {
			if reply, err = c.Try(s.Ctx, method, path, form); err == nil && !reply.OK() {
				err = fmt.Errorf("%s %s: %s", method, path, reply.Reason)
			}
		}
		return reply
	}
	text := func(reply *pve.Reply) string {
		var envelope pve.Envelope[string]
		if err == nil {
			envelope, err = pve.Decode[string](reply)
		}
		return envelope.Data
	}
	await := func(upid string) {
		var task pve.Envelope[pve.Task]
		for ; err == nil && task.Data.ExitStatus == ""; err = errors.Join(err, rig.NextPoll(s.Ctx)) {
			if reply := call(http.MethodGet, rig.TaskPath(upid)+"/status", ""); err == nil {
				task, err = pve.Decode[pve.Task](reply)
			}
		}
		if err == nil && task.Data.ExitStatus != "OK" {
			err = errors.New(task.Data.ExitStatus)
		}
	}
	id := text(call(http.MethodGet, "cluster/nextid", ""))
	await(text(call(http.MethodPost, fmt.Sprintf("nodes/pve1/qemu/%d/clone", rig.Template), "full=1&newid="+id)))
	_ = call(http.MethodPut, "nodes/pve1/qemu/"+id+"/config", "ide2=local-lvm:cloudinit")
	await(text(call(http.MethodPost, "nodes/pve1/qemu/"+id+"/status/start", "")))
	_ = call(http.MethodGet, "nodes/pve1/qemu/"+id+"/status/current", "")
	vmid, _ = strconv.Atoi(id)
	return vmid, err
}

func TestAnApplyOfTenEndsWithTenAcross(t *testing.T) {
	t.Parallel()
	for name, interruption := range Interruptions {
		t.Run(name, func(t *testing.T) {
			s, state := newService(t), make([]int, 10)
			c := s.Root(rig.Terraform)
			require.NoError(t, interruption.During(s, len(state), func(url string) error {
				var resources sync.WaitGroup
				errs := make([]error, len(state))
				for i := range state {
					resources.Go(func() { state[i], errs[i] = provision(s, c.At(url)) })
				}
				resources.Wait()
				return errors.Join(errs...)
			}))
			var running []int
			for _, vm := range s.Sim.Created() {
				require.True(t, vm.Running)
				running = append(running, vm.VMID)
			}
			require.ElementsMatch(t, state, running)
			require.Equal(t, len(state), s.Sim.Count(pvesim.RouteClone))
			require.Empty(t, c.At(s.URL).Overview().Jobs)
		})
	}
}

// occupy gives the service a clone that never ends, and one that waits behind it.
func occupy(s *Service) (held chan error) {
	s.Configure("copies: {local-lvm: 1}")
	s.Start()
	s.Sim.HoldCopies("")
	c, held := s.Root(rig.Terraform).At(s.URL), make(chan error, 1)
	c.Data(c.Clone(200, ""))
	go func() {
		_, err := c.Try(s.Ctx, http.MethodPost, fmt.Sprintf("nodes/pve1/qemu/%d/clone", rig.Template), "full=1&newid=201")
		held <- err
	}()
	s.AwaitLog(logged(event.JobQueued), 2)
	return held
}

func TestASecondSignalStopsAtOnceAndTheHeldCloneIsNeverMade(t *testing.T) {
	s := newService(t)
	held := occupy(s)
	s.Signal(syscall.SIGINT) // With no inherited socket, this is a stop like any other.
	s.AwaitLog(`"jobs":2,"unread_results":0,"clients_at_work":true,"at_most":`, 1)
	s.Signal(syscall.SIGTERM)
	require.Equal(t, 1, s.Wait())
	require.Error(t, <-held)

	s.Start()
	s.Root(rig.Terraform).At(s.URL).AwaitOverview("only the first clone is left", oneJobLeft)
	require.Equal(t, 1, s.Sim.Count(pvesim.RouteClone))
}

func TestAnInheritedSocketIsNoReasonToHurryUnlessPvegateComesBack(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		signal syscall.Signal
		yaml   string
	}{
		"a stop":                    {syscall.SIGTERM, ""},
		"a restart with a bad file": {syscall.SIGINT, "copes: 1"},
		"a restart on a new store":  {syscall.SIGINT, "redis-url: redis://127.0.0.1:1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newService(t)
			s.OpenSocket()
			held := occupy(s)
			s.Configure(c.yaml)
			s.Signal(c.signal)
			s.AwaitLog(finishing, 1)
			require.Len(t, s.Root(rig.Terraform).At(s.URL).Overview().Jobs, 2)
			require.Empty(t, held)
		})
	}
}

func TestAClientThatComesBetweenTwoProcessesIsAnswered(t *testing.T) {
	s := newService(t, "PVEGATE_LISTEN=")
	addr := s.OpenSocket()
	s.Start()
	s.Signal(syscall.SIGINT)
	require.Zero(t, s.Wait())

	early, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	c := s.Root(rig.Terraform).At("https://" + addr)
	c.HTTP = &http.Client{Transport: &http.Transport{TLSClientConfig: s.TLS(), DisableKeepAlives: true,
		Dial: func(_, _ string) (net.Conn, error) { return early, nil }}}
	answer := make(chan *pve.Reply)
	go func() { answer <- c.Get("version") }()
	s.Start()
	require.True(t, (<-answer).OK())
}

func TestListenWinsOverASocketAtAnotherAddress(t *testing.T) {
	s := newService(t, "PVEGATE_LISTEN=127.0.0.2:0")
	s.OpenSocket()
	s.Start()
	require.Contains(t, s.URL, "127.0.0.2")
	require.Contains(t, s.Log(), "systemctl daemon-reload")
}

func TestTheReloadCommandSaysWhatItDid(t *testing.T) {
	s := newService(t, "PVEGATE_QUEUE_LENGTH=7")
	s.Start()
	// The command is given no config file, so that it is the server which judges it.
	reload := func(yaml string, env ...string) (string, error) {
		s.Configure(yaml)
		cmd := exec.Command(s.program, "reload", "--admin-listen", s.Admin)
		cmd.Env = append([]string{"PVEGATE_SECRET_KEY=" + rig.Secret, testenv.FailOnRace(t)}, env...)
		said, err := cmd.CombinedOutput()
		return strings.TrimSpace(string(said)), err
	}
	mustReload := func(yaml string) string {
		said, err := reload(yaml)
		require.NoError(t, err, said)
		return said
	}

	require.Contains(t, mustReload("queue-length: 9\nqueue-wait: 120m"), "nothing to change")
	const yaml = "id-range: 500-599\ntls-name: [gate.example.com]\nlog-level: warn"
	require.Equal(t, "Reloaded. Changed: id-range, log-level. These need a restart: tls-name.", mustReload(yaml))
	require.Contains(t, mustReload(yaml), "These need a restart: tls-name.")
	require.Equal(t, 1, strings.Count(s.Log(), `"reloaded"`), "only warnings are logged now")

	said, err := reload("id-range: 700-799\nqueue-wait: soon")
	require.Error(t, err)
	require.Regexp(t, `^pvegate: nothing was changed: .*pvegate.yaml line 2: queue-wait: "soon"`, said)
	said, err = reload("id-range: 700-799", "PVEGATE_SECRET_KEY=not "+rig.Secret)
	require.Error(t, err)
	require.Contains(t, said, "another secret key")
	c := s.Root(rig.Terraform).At(s.URL)
	require.Equal(t, http.StatusNotFound, c.Do(http.MethodPost, "/pvegate/api/v1/reload", "").Status)
	require.Equal(t, "500", c.Data(c.Get("cluster/nextid")))

	mustReload("")
	require.Equal(t, 2, strings.Count(s.Log(), `"reloaded"`))
}

func TestARestartGoesOnAcceptingUntilASlowWriteHasEnded(t *testing.T) {
	s := newService(t)
	s.Sim.AddGuest(pvesim.Guest{VMID: 300})
	s.OpenSocket()
	s.Start()
	caught, release := make(chan struct{}), make(chan struct{})
	s.Sim.OnRequest(func(r pvesim.Request) pvesim.Fault {
		if r.Method == http.MethodPut {
			close(caught)
			<-release
		}
		return pvesim.Pass
	})
	c := s.Root(rig.Terraform).At(s.URL)
	write := later(func() *pve.Reply { return c.Do(http.MethodPut, "nodes/pve1/qemu/300/config", "name=a") })
	<-caught
	s.Signal(syscall.SIGINT)
	s.AwaitLog(finishing, 1)
	require.True(t, s.Root(rig.Ansible).At(s.URL).Get("version").OK())
	close(release)
	require.True(t, (<-write).OK())
	require.Zero(t, s.Wait())
}
