package operate

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// Service runs one `pvegate serve` after another in place of a rig's replica, as a supervisor does.
type Service struct {
	*rig.Rig
	// URL and Admin are the addresses of the latest process.
	URL, Admin string

	t       *testing.T
	program string
	listen  string
	env     []string
	// socket, if set, is passed to each process as systemd would.
	socket  *os.File
	cmd     *exec.Cmd
	logFile string
	exited  chan struct{}
}

// NewService leaves stop-wait at its default. Later variables win.
func NewService(t *testing.T, r *rig.Rig, program string, env ...string) *Service {
	r.Gates[0].Close() // It has made the certificate that the processes will find in the store.
	listen := testenv.FreeAddr(t)
	env = slices.Concat(r.Environ(), []string{"PVEGATE_STOP_WAIT=", "PVEGATE_LISTEN=" + listen}, env)
	return &Service{Rig: r, t: t, program: program, listen: listen, env: env}
}

// OpenSocket makes the port outlast the processes, and returns its address.
func (s *Service) OpenSocket() string {
	l, err := net.Listen("tcp", s.listen)
	require.NoError(s.t, err)
	defer l.Close()
	s.socket, err = l.(*net.TCPListener).File()
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = s.socket.Close() })
	return l.Addr().String()
}

// Start returns once a new process serves.
func (s *Service) Start() {
	s.t.Helper()
	cmd, exited := exec.Command(s.program, "serve"), make(chan struct{})
	if s.socket != nil {
		cmd = exec.Command("/bin/sh", "-c", `LISTEN_FDS=1 LISTEN_PID=$$ exec "$0" serve`, s.program)
		cmd.ExtraFiles = []*os.File{s.socket}
	}
	log, err := os.Create(filepath.Join(s.t.TempDir(), "log"))
	require.NoError(s.t, err)
	defer log.Close()
	cmd.Env, cmd.Stderr, cmd.SysProcAttr = s.env, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(s.t, cmd.Start())
	go func() {
		_ = cmd.Wait() // Wait returns the exit code.
		close(exited)
	}()
	s.t.Cleanup(func() {
		_ = cmd.Process.Kill() // It may have ended already.
		<-exited
		if text, _ := os.ReadFile(log.Name()); s.t.Failed() {
			s.t.Logf("process %d ended with:\n%s", cmd.Process.Pid, text[max(len(text)-6000, 0):])
		}
	})
	s.cmd, s.logFile, s.exited = cmd, log.Name(), exited
	s.AwaitLog(`"serving"`, 1)
	at := regexp.MustCompile(`"listen":"([^"]+)","admin":"([^"]+)"`).FindStringSubmatch(s.Log())
	s.URL, s.Admin = "https://"+at[1], at[2]
}

// Log returns what the latest process has logged.
func (s *Service) Log() string {
	text, err := os.ReadFile(s.logFile)
	require.NoError(s.t, err)
	return string(text)
}

// AwaitLog waits until that has some text n times.
func (s *Service) AwaitLog(text string, n int) {
	s.t.Helper()
	s.Poll("the log has "+text, func() bool { return s.ended() || strings.Count(s.Log(), text) >= n })
	require.GreaterOrEqual(s.t, strings.Count(s.Log(), text), n, "the process ended before it logged %s", text)
}

func (s *Service) ended() bool {
	select {
	case <-s.exited:
		return true
	default:
		return false
	}
}

// Signal signals the latest process.
func (s *Service) Signal(signal syscall.Signal) { require.NoError(s.t, s.cmd.Process.Signal(signal)) }

// Wait returns its exit code.
func (s *Service) Wait() int {
	s.t.Helper()
	s.Poll("the process has ended", s.ended)
	return s.cmd.ProcessState.ExitCode()
}

// Configure replaces the config file.
func (s *Service) Configure(yaml string) {
	require.NoError(s.t, os.WriteFile(filepath.Join(s.DataDir, "pvegate.yaml"), []byte(yaml), 0o600))
}

// An Interruption is done to a service in the middle of an apply. It must call resume, which lets the copies go on.
type Interruption struct {
	Socket bool
	Do     func(s *Service, resume func())
}

// Interruptions are those that no client may notice.
var Interruptions = map[string]Interruption{
	"reload": {Do: func(s *Service, resume func()) {
		s.Configure("copies: {" + s.Sim.Storages()[0].ID + ": 3}\nreal-ip-header: X-Real-Ip")
		s.Signal(syscall.SIGHUP)
		s.AwaitLog(`"changed":["real-ip-header","copies"]`, 1)
		s.AwaitLog(logged(event.JobStarted), 3)
		resume()
	}},
	"restart on an inherited socket": {Socket: true, Do: func(s *Service, resume func()) {
		s.Signal(syscall.SIGINT)
		require.Zero(s.t, s.Wait())
		s.Start()
		resume()
	}},
	"SIGTERM and start": {Do: func(s *Service, resume func()) {
		s.Signal(syscall.SIGTERM)
		s.AwaitLog(finishing, 1)
		resume()
		require.Zero(s.t, s.Wait())
		s.Start()
	}},
}

func logged(d event.Decision) string { return `"message":"` + string(d) + `"` }

// During starts the service and an apply, and interrupts once one clone is copying and the rest are queued.
func (i Interruption) During(s *Service, clones int, apply func(url string) error) error {
	s.t.Helper()
	if i.Socket {
		s.OpenSocket()
	}
	s.Configure("copies: {" + s.Sim.Storages()[0].ID + ": 1}")
	s.Start()
	resume, ended := s.Sim.HoldCopies(""), make(chan error, 1)
	go func(url string) { ended <- apply(url) }(s.URL)
	s.AwaitLog(logged(event.JobQueued), clones)
	i.Do(s, resume)
	return <-ended
}
