package released

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/testenv"
)

// A replica is a running `pvegate serve`. It ends with the test.
type replica struct {
	site          *site
	program       string
	listen, admin string
	cmd           *exec.Cmd
	logFile       string
	exited        chan struct{}
}

// serve starts a replica and waits until it serves. Later variables win.
func (s *site) serve(program string, env ...string) *replica {
	s.t.Helper()
	return s.start(program, env...).ready()
}

func (s *site) start(program string, env ...string) *replica {
	s.t.Helper()
	r := &replica{site: s, program: program, cmd: exec.Command(program, "serve"), exited: make(chan struct{})}
	r.logFile = filepath.Join(s.t.TempDir(), "log")
	log, err := os.Create(r.logFile)
	require.NoError(s.t, err)
	defer log.Close()
	addresses := []string{"PVEGATE_LISTEN=" + testenv.FreeAddr(s.t), "PVEGATE_ADMIN_LISTEN=" + testenv.FreeAddr(s.t)}
	r.cmd.Env, r.cmd.Stderr = slices.Concat(s.env, addresses, env), log
	r.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(s.t, r.cmd.Start())
	go func() {
		_ = r.cmd.Wait() // stop checks the exit code.
		close(r.exited)
	}()
	s.t.Cleanup(func() {
		r.kill()
		if s.t.Failed() {
			s.t.Logf("%s logged:\n%s", program, r.log())
		}
	})
	return r
}

func (r *replica) ready() *replica {
	r.site.t.Helper()
	serving := r.await("serving", 1)
	r.listen, r.admin = serving["listen"].(string), serving["admin"].(string)
	return r
}

// refusal returns the log of a replica that must fail to start.
func (r *replica) refusal() string {
	r.site.t.Helper()
	r.site.poll("the end of a replica", func() bool {
		require.Empty(r.site.t, r.events("serving"))
		return r.hasExited()
	})
	require.NotZero(r.site.t, r.cmd.ProcessState.ExitCode())
	return r.log()
}

func (r *replica) hasExited() bool {
	select {
	case <-r.exited:
		return true
	default:
		return false
	}
}

func (r *replica) log() string {
	data, err := os.ReadFile(r.logFile)
	require.NoError(r.site.t, err)
	return string(data)
}

// events returns the log's lines with one message.
func (r *replica) events(message string) (found []map[string]any) {
	for line := range strings.Lines(r.log()) {
		var event map[string]any
		if json.Unmarshal([]byte(line), &event) == nil && event["message"] == message {
			found = append(found, event)
		}
	}
	return found
}

// await returns the nth line with a message, once it has been logged.
func (r *replica) await(message string, n int) map[string]any {
	r.site.t.Helper()
	r.site.poll("the event "+message, func() bool { return r.hasExited() || len(r.events(message)) >= n })
	events := r.events(message)
	require.GreaterOrEqual(r.site.t, len(events), n, "the replica ended before it logged %q", message)
	return events[n-1]
}

func (r *replica) kill() {
	_ = r.cmd.Process.Kill() // It may have ended already.
	<-r.exited
}

// stop ends the replica as a supervisor does.
func (r *replica) stop() {
	r.site.t.Helper()
	require.NoError(r.site.t, r.cmd.Process.Signal(syscall.SIGTERM))
	select {
	case <-r.exited:
	case <-r.site.ctx.Done():
		require.FailNow(r.site.t, "the replica never stopped")
	}
	require.Zero(r.site.t, r.cmd.ProcessState.ExitCode())
}

// command runs another command beside the replica, as its operator would.
func (r *replica) command(args ...string) string {
	r.site.t.Helper()
	return run(r.site.t, slices.Concat(r.site.env, []string{"PVEGATE_ADMIN_LISTEN=" + r.admin}), r.program, args...)
}

// run returns the output of a command that must succeed.
func run(t *testing.T, env []string, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env, cmd.Stderr = append([]string{testenv.FailOnRace(t)}, env...), &stderr
	output, err := cmd.Output()
	require.NoError(t, err, "pvegate %v: %s", args, &stderr)
	return string(output)
}
