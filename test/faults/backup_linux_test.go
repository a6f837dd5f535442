package faults

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// valve loses all that is written to it once it is shut.
type valve struct {
	io.Writer
	shut *atomic.Bool
}

func (v valve) Write(data []byte) (int, error) {
	if v.shut.Load() {
		return len(data), nil
	}
	return v.Writer.Write(data)
}

// relayTo passes connections on to a URL's port, through a valve in each direction, and returns its own URL.
func relayTo(t *testing.T, url string, toward, back *atomic.Bool) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	pass := func(from, to net.Conn, shut *atomic.Bool) {
		_, _ = io.Copy(valve{to, shut}, from)
		_, _ = from.Close(), to.Close()
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", strings.TrimPrefix(url, "https://"))
			if err != nil {
				_ = near.Close()
				continue
			}
			go pass(near, far, toward)
			go pass(far, near, back)
		}
	}()
	return "https://" + listener.Addr().String()
}

// The replicas are backed up in the midst of their work, and killed. What they do after the backup
// has begun cannot be in it, so from then on they hear clients and Proxmox, but neither hears them.
func TestABackupUnderLoadMovesFromRedisToEmbeddedAndBack(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const ops = 2 * opsPerFault
	program, file := testenv.Binary(t), filepath.Join(t.TempDir(), "backup")
	o := rig.Options{Replicas: 1, Patience: 4 * time.Minute, Sim: pvesim.Config{Timings: pvesim.Fast(), KeepTasks: 5000}}
	o.Sim.Timings.Copy = 100 * time.Millisecond
	c := &chaos{fleet: briskFleet(t, o), history: newHistory(), seed: *chaosSeed, counts: map[string]int{}}
	c.loseReplies()
	run := func(env []string, args ...string) string {
		p := c.launch(append(c.Environ(), env...), program, args...)
		require.Zero(t, p.wait(), p.log())
		return p.log()
	}
	var serving []string
	onHost := func() []string {
		return append([]string{"PVEGATE_ADMIN_LISTEN=" + strings.TrimPrefix(c.replica(0).Admin, "http://")}, serving...)
	}

	var mute *atomic.Bool
	serve := func(processes int, env ...string) {
		mute, serving = new(atomic.Bool), env
		env = append(env, "PVEGATE_UPSTREAM="+relayTo(t, c.Sim.URL(), mute, new(atomic.Bool)))
		var p *process
		for i := range c.replicas {
			if i < processes {
				p = c.serve(env...)
				p.URL = relayTo(t, p.URL, new(atomic.Bool), mute)
			}
			c.replicas[i].Store(p)
		}
	}
	move := func(processes int, env ...string) {
		c.Poll("work in progress", func() bool { return c.Root("").At(c.replica(0).URL).Overview().Counts.Queued > 0 })
		mute.Store(true)
		run(onHost(), "backup", file)
		for i := range c.replicas {
			c.replica(i).kill()
		}
		require.NoError(t, c.Redis.Do("flushall").Err())
		t.Log(run(env, "restore", file))
		serve(processes, env...)
		run(onHost(), "unpark") // Not every job has a client that will ask about it.
	}
	serve(replicaCount)
	steps := []func(){
		func() { move(1, "PVEGATE_REDIS_URL=") },
		func() { move(replicaCount) },
	}
	require.Empty(t, c.run(ops, func() {
		steps[0]()
		steps = steps[1:]
	}))
	require.Empty(t, c.Sim.Orphans())
	require.Greater(t, c.counts["clones accepted"], ops/2)

	history := c.Root("").At(c.replica(0).URL).Do(http.MethodGet, admin.Root+"history?limit=5000&outcome=done", "")
	for name := range c.results {
		require.Contains(t, string(history.Body), fmt.Sprintf("%q", name))
	}
}
