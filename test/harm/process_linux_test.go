package harm

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// underCap runs a program with 384 MiB for data, so that one that runs away dies. That counts
// all that was ever mapped, which is more than is resident, and C's thread stacks, which it keeps small.
const underCap = `ulimit -d 393216 && ulimit -s 1024 && exec "$0" "$@"`

// startForProcesses starts a rig whose replicas are the real program, started with serve.
func startForProcesses(t *testing.T, o rig.Options) *rig.Rig {
	t.Helper()
	return startAfterBuild(t, testenv.Binary, o)
}

// startForCap is the same for serveUnderCap.
func startForCap(t *testing.T, o rig.Options) *rig.Rig {
	t.Helper()
	return startAfterBuild(t, testenv.PlainBinary, o)
}

func startAfterBuild(t *testing.T, build func(testing.TB) string, o rig.Options) *rig.Rig {
	t.Helper()
	testenv.Slow(t)
	build(t) // Before the rig's time begins to run.
	r := rig.Start(t, o)
	r.Gates[0].Close() // It has made the certificate that the processes will find in the store.
	return r
}

// process is a replica that ends with the test.
type process struct {
	URL, Admin string

	t       *testing.T
	cmd     *exec.Cmd
	logFile string
	exited  chan struct{}
}

// serve starts the real program. Later variables win over the rig's.
func serve(t *testing.T, r *rig.Rig, env ...string) *process {
	t.Helper()
	return launch(t, r, exec.Command(testenv.Binary(t), "serve"), env)
}

// serveUnderCap starts it under the memory cap, and so without the race detector, which would not fit.
func serveUnderCap(t *testing.T, r *rig.Rig) *process {
	t.Helper()
	return launch(t, r, exec.Command("/bin/sh", "-c", underCap, testenv.PlainBinary(t), "serve"), nil)
}

func launch(t *testing.T, r *rig.Rig, cmd *exec.Cmd, env []string) *process {
	t.Helper()
	p := &process{t: t, cmd: cmd, logFile: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	output, err := os.Create(p.logFile)
	require.NoError(t, err)
	defer output.Close()
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = append(r.Environ(), env...), output, output
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		if p.stop(syscall.SIGKILL); t.Failed() {
			t.Log("the process's last words:\n" + p.lastWords())
		}
	})
	r.Poll("the process serves", func() bool {
		p.requireAlive()
		for line := range strings.Lines(p.log()) {
			var entry struct{ Listen, Admin string }
			if json.Unmarshal([]byte(line), &entry) == nil && entry.Listen != "" && entry.Admin != "" {
				p.URL, p.Admin = "https://"+entry.Listen, "http://"+entry.Admin
			}
		}
		return p.URL != ""
	})
	return p
}

func (p *process) log() string {
	text, err := os.ReadFile(p.logFile)
	require.NoError(p.t, err)
	return string(text)
}

// lastWords is the start of a crash report, or else the end of the log.
func (p *process) lastWords() string {
	const length = 3000
	log := p.log()
	for _, crash := range []string{"panic: ", "fatal error: "} {
		if i := strings.Index(log, crash); i >= 0 {
			return log[i:min(i+length, len(log))]
		}
	}
	return log[max(len(log)-length, 0):]
}

func (p *process) requireAlive() {
	p.t.Helper()
	select {
	case <-p.exited:
		require.FailNow(p.t, "the process has died")
	default:
	}
}

func (p *process) stop(signal syscall.Signal) {
	_ = p.cmd.Process.Signal(signal) // It may have ended already.
	<-p.exited
}

// peakResident returns the most memory that the process has had, in bytes.
func (p *process) peakResident() int {
	p.t.Helper()
	p.requireAlive()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	require.NoError(p.t, err)
	_, figure, _ := strings.Cut(string(text), "VmHWM:")
	var kib int
	_, err = fmt.Sscan(figure, &kib)
	require.NoError(p.t, err, "the process is dying")
	return kib << 10
}
