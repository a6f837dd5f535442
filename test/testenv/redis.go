package testenv

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

const (
	patience     = 30 * time.Second
	pollInterval = 10 * time.Millisecond
)

// RedisServer is a real server on a loopback port. It ends with the test.
type RedisServer struct {
	// URL is redis://Addr. It has no password, even where the server wants one.
	URL  string
	Addr string

	t       testing.TB
	program string
	dir     string
	args    []string
	process *os.Process
	exited  chan struct{}
}

// Redis starts redis-server with an append-only file. extraArgs override the defaults.
func Redis(t testing.TB, extraArgs ...string) *RedisServer {
	t.Helper()
	return startServer(t, Program(t, "redis-server", "valkey-server"), "", extraArgs)
}

// Valkey is Redis with valkey-server.
func Valkey(t testing.TB, extraArgs ...string) *RedisServer {
	t.Helper()
	return startServer(t, Program(t, "valkey-server"), "", extraArgs)
}

// dataDefaults never sync: what is written outlasts the process, which is all that a test kills.
const dataDefaults = `save ""
appendonly yes
appendfsync no
repl-diskless-sync-delay 0
`

// startServer runs a sentinel if there is a sentinelConfig, and else a data server.
func startServer(t testing.TB, program, sentinelConfig string, args []string) *RedisServer {
	t.Helper()
	s := &RedisServer{t: t, program: program, dir: t.TempDir()}
	t.Cleanup(s.Stop)
	config, configFile := dataDefaults, filepath.Join(s.dir, "server.conf")
	if sentinelConfig != "" {
		config, args = sentinelConfig, append([]string{"--sentinel"}, args...)
	}
	require.NoError(t, os.WriteFile(configFile, []byte("bind 127.0.0.1\n"+config), 0o600))
	s.Addr = FreeAddr(t)
	s.URL = "redis://" + s.Addr
	s.args = slices.Concat([]string{configFile}, args, []string{"--port", s.port()})
	s.Start()
	return s
}

func (s *RedisServer) output() string {
	text, _ := os.ReadFile(filepath.Join(s.dir, "output"))
	return string(text)
}

// launch reports whether the server came up, as opposed to exiting.
func (s *RedisServer) launch() bool {
	s.t.Helper()
	output, err := os.Create(filepath.Join(s.dir, "output"))
	require.NoError(s.t, err)
	defer output.Close()
	cmd := exec.Command(s.program, s.args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, output, output
	endWithParent(cmd)
	require.NoError(s.t, cmd.Start())
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()

	var ready bool
	await(s.t, "the server to start", func() bool {
		select {
		case <-exited:
			return true
		default:
			text := s.output()
			ready = strings.Contains(text, "Ready to accept connections") || strings.Contains(text, "+monitor")
			return ready
		}
	})
	return ready
}

// Stop kills the server at once, as kill -9 does.
func (s *RedisServer) Stop() {
	if s.process != nil {
		_ = s.process.Kill()
		<-s.exited
		s.process = nil
	}
}

// Start runs a stopped server again, with its port and its data.
func (s *RedisServer) Start() {
	s.t.Helper()
	require.Nil(s.t, s.process, "the server is running")
	if !s.launch() {
		s.t.Fatalf("%s did not start:\n%s", s.program, s.output())
	}
}

// Flush empties the server.
func (s *RedisServer) Flush() {
	s.t.Helper()
	require.NoError(s.t, s.Do("flushall").Err())
}

// Do runs one command on a connection of its own, with the password from --requirepass if there is one.
func (s *RedisServer) Do(args ...any) *redis.Cmd {
	options := &redis.Options{Addr: s.Addr, Protocol: 2, MaxRetries: -1, DialerRetries: 1, DisableIdentity: true}
	if i := slices.Index(s.args, "--requirepass"); i >= 0 {
		options.Password = s.args[i+1]
	}
	client := redis.NewClient(options)
	defer client.Close()
	return client.Do(context.Background(), args...)
}

// says reports whether the reply to a command contains text.
func (s *RedisServer) says(text string, args ...any) bool {
	reply, _ := s.Do(args...).Text()
	return strings.Contains(reply, text)
}

func (s *RedisServer) port() string {
	_, port, _ := net.SplitHostPort(s.Addr)
	return port
}

func await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s", patience, what)
		}
	}
}
