package manual

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/testenv"
)

const (
	// patience allows for a first build on a busy machine.
	patience = 10 * time.Minute
	tick     = 50 * time.Millisecond
)

// example matches an address or a path that is not the test's own, and so must never be used.
var example = regexp.MustCompile(`example\.|localhost:|:(8|9)\d0\d\b|upstream:? \[?pve|[ =]/(etc|var)/`)

// reader does what a page says, in a shell of its own.
type reader struct {
	t   *testing.T
	dir string
	// host is a loopback address that nothing else uses, so that its ports stay free over a restart.
	host string
	env  []string
	// own lists pairs of an example's text and what this reader writes in its place.
	own []string
	// shell holds the commands whose effect lasts, such as export.
	shell string
	// instead carries out the commands for which this machine has no program.
	instead map[string]func()
	// server is the pvegate that was started last, and printed the output of the last sh block.
	server  *server
	printed string
}

func newReader(t *testing.T, dir string) *reader {
	r := &reader{t: t, dir: dir, host: fmt.Sprintf("127.%d.%d.%d", 1+rand.N(250), 1+rand.N(250), 1+rand.N(250))}
	// No setting of the user's may lead a command to a real cluster.
	foreign := regexp.MustCompile(`(?i)^(PVEGATE_|PROXMOX_|TF_)`)
	r.env = append(slices.DeleteFunc(os.Environ(), foreign.MatchString), "no_proxy="+r.host, "NO_PROXY="+r.host, testenv.FailOnRace(t))
	return r
}

func (r *reader) freeAddress() string { return net.JoinHostPort(r.host, testenv.FreePort(r.t)) }

func (r *reader) adapt(text string) string {
	r.t.Helper()
	var blanked []string
	for pair := range slices.Chunk(r.own, 2) {
		blanked = append(blanked, pair[0], "X")
	}
	require.NotRegexp(r.t, example, strings.NewReplacer(blanked...).Replace(text), "the test has nothing to put in this example's place")
	return strings.NewReplacer(r.own...).Replace(text)
}

// follow works through the blocks of a piece of a page.
func (r *reader) follow(text string) {
	r.t.Helper()
	for _, b := range blocks(text) {
		switch b.language {
		case "sh":
			r.printed = ""
			for _, command := range b.commands() {
				r.enter(command)
			}
		case "text":
			for line := range strings.Lines(b.text) {
				require.Regexp(r.t, pattern(r.adapt(line)), r.printed, "the page promises this line")
			}
		default:
			name, content, _ := strings.Cut(r.adapt(b.text), "\n")
			require.Regexp(r.t, `^# \S+$`, name, "the block's first line must name its file")
			r.add(name[2:], content)
		}
	}
}

func (r *reader) enter(command string) {
	r.t.Helper()
	switch {
	case reasonNotToRun(command) != "":
		r.t.Logf("not run: %s: %s", command, reasonNotToRun(command))
	case r.instead[command] != nil:
		r.instead[command]()
	case strings.HasPrefix(command, "export "):
		r.shell += r.adapt(command) + "\n"
	case strings.Contains(command, "pvegate serve"), strings.Contains(command, "pvegate simulate"):
		r.serve(command)
	default:
		r.printed += r.run(command)
	}
}

// add appends to a file.
func (r *reader) add(name, content string) {
	if !filepath.IsAbs(name) {
		name = filepath.Join(r.dir, name)
	}
	old, _ := os.ReadFile(name) // It need not exist.
	require.NoError(r.t, os.MkdirAll(filepath.Dir(name), 0o700))
	require.NoError(r.t, os.WriteFile(name, append(old, content...), 0o700))
}

func (r *reader) command(ctx context.Context, script string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, testenv.Program(r.t, "bash"), "-euo", "pipefail", "-c", r.shell+script)
	cmd.Dir, cmd.Env = r.dir, r.env
	// A signal for the group also reaches the program that `go run` has started.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// run returns all that a command has printed, which must succeed.
func (r *reader) run(command string) string {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	printed, err := r.command(ctx, r.adapt(command)).CombinedOutput()
	require.NoError(r.t, err, "%s\n%s", command, printed)
	r.t.Logf("$ %s\n%s", command, printed)
	return string(printed)
}

// server is a running `pvegate serve`.
type server struct {
	logFile string
	// stop sends SIGTERM, and waits for the end.
	stop func()
}

func (r *reader) serve(command string) {
	r.t.Helper()
	t := r.t
	log, err := os.CreateTemp(r.t.TempDir(), "log")
	require.NoError(r.t, err)
	defer log.Close()
	cmd := r.command(r.t.Context(), "exec "+r.adapt(command))
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(r.t, cmd.Start())
	ended := make(chan struct{})
	go func() { _ = cmd.Wait(); close(ended) }()
	t.Cleanup(func() {
		if <-ended; t.Failed() {
			t.Logf("$ %s\n%s", command, read(t, log.Name()))
		}
	})
	r.server = &server{log.Name(), func() {
		require.NoError(r.t, syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM))
		<-ended
	}}
	for deadline := time.After(patience); !strings.Contains(read(r.t, log.Name()), `serving`); {
		select {
		case <-ended:
			r.t.Fatalf("%s has ended", command)
		case <-deadline:
			r.t.Fatalf("%s never began to serve", command)
		case <-time.After(tick):
		}
	}
}

// logged returns the first line of the server's log that has a text in it.
func (r *reader) logged(text string) string {
	r.t.Helper()
	line := regexp.MustCompile(`.*` + regexp.QuoteMeta(text) + `.*`).FindString(read(r.t, r.server.logFile))
	require.NotEmpty(r.t, line, "the log lacks %q", text)
	return line
}

var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "pvegate-manual"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

// prepare copies the files that Git knows of, which is what a clone would have once this
// checkout's changes are committed.
var prepare = sync.OnceValue(func() error {
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", `
		mkdir "$0/clone"
		git ls-files -z | tar -c --null --ignore-failed-read -T - | tar -x -C "$0/clone"`, scratch)
	cmd.Dir = checkout
	printed, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w\n%s", err, printed)
	}
	return nil
})

// freshClone returns that copy, and a PATH with the program.
func freshClone(t *testing.T) (dir, path string) {
	testenv.Slow(t)
	testenv.Program(t, "git")
	require.NoError(t, prepare())
	return scratch + "/clone", "PATH=" + filepath.Dir(testenv.Binary(t)) + ":" + os.Getenv("PATH")
}
