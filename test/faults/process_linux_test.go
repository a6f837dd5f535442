package faults

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// fleet is a rig whose replicas are processes.
type fleet struct {
	*rig.Rig
	t *testing.T
	// program is the real binary, or empty for brisk replicas.
	program string
}

func briskFleet(t *testing.T, o rig.Options) *fleet {
	r := rig.Start(t, o)
	r.Gates[0].Close() // It has made the certificate that the processes will find in the store.
	return &fleet{Rig: r, t: t}
}

func realFleet(t *testing.T, o rig.Options) *fleet {
	program := testenv.Binary(t) // Before the rig's time begins to run.
	f := briskFleet(t, o)
	f.program = program
	return f
}

// process is a program that ends with the test.
type process struct {
	// URL and Admin are a replica's addresses.
	URL, Admin string

	fleet  *fleet
	cmd    *exec.Cmd
	exited chan struct{}

	mu      sync.Mutex
	output  bytes.Buffer
	changed chan struct{}
}

func (f *fleet) launch(env []string, program string, args ...string) *process {
	f.t.Helper()
	p := &process{fleet: f, cmd: exec.Command(program, args...), exited: make(chan struct{}), changed: make(chan struct{})}
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = env, p, p
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(f.t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	f.t.Cleanup(func() {
		p.kill()
		require.NotContains(f.t, p.log(), "DATA RACE")
		if lines := strings.SplitAfter(p.log(), "\n"); f.t.Failed() {
			f.t.Logf("process %d ended with:\n%s", p.cmd.Process.Pid, strings.Join(lines[max(len(lines)-40, 0):], ""))
		}
	})
	return p
}

// command runs the real binary with the replicas' settings. Later variables win.
func (f *fleet) command(env []string, args ...string) *process {
	return f.launch(append(f.Environ(), env...), f.program, args...)
}

// serve starts a replica and waits until it serves.
func (f *fleet) serve(env ...string) *process {
	f.t.Helper()
	var p *process
	if f.program != "" {
		p = f.command(env, "serve")
	} else {
		self, err := os.Executable()
		require.NoError(f.t, err)
		p = f.launch(append(append(f.Environ(), roleVariable+"="+briskRole), env...), self)
	}
	p.await(`"serving"`, 1)
	for line := range strings.Lines(p.log()) {
		var entry struct{ Listen, Admin string }
		if json.Unmarshal([]byte(line), &entry) == nil && entry.Listen != "" && entry.Admin != "" {
			p.URL, p.Admin = "https://"+entry.Listen, "http://"+entry.Admin
		}
	}
	return p
}

func (p *process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.changed)
	p.changed = make(chan struct{})
	return p.output.Write(data)
}

func (p *process) log() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// await waits until the process has printed some text n times.
func (p *process) await(text string, n int) {
	p.fleet.t.Helper()
	p.awaitLog(text, func(log string) bool { return strings.Count(log, text) >= n })
}

func (p *process) awaitLog(what string, done func(log string) bool) {
	p.fleet.t.Helper()
	for ended := false; ; {
		p.mu.Lock()
		log, changed := p.output.String(), p.changed
		p.mu.Unlock()
		if done(log) {
			return
		}
		require.False(p.fleet.t, ended, "never saw enough of: %s", what)
		select {
		case <-changed:
		case <-p.exited:
			ended = true
		case <-p.fleet.Ctx.Done():
			ended = true
		}
	}
}

func (p *process) signal(s syscall.Signal) { require.NoError(p.fleet.t, p.cmd.Process.Signal(s)) }

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // It may have ended already.
	<-p.exited
}

// wait returns the exit code.
func (p *process) wait() int {
	p.fleet.t.Helper()
	select {
	case <-p.exited:
	case <-p.fleet.Ctx.Done():
		require.FailNow(p.fleet.t, "the process never ended", context.Cause(p.fleet.Ctx))
	}
	return p.cmd.ProcessState.ExitCode()
}
