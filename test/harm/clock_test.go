package harm

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// steppedClock is a Redis whose clock, as the replicas read it, can be moved.
type steppedClock struct {
	URL    string
	offset atomic.Int64
	// readings counts the times that a replica was told a moved time.
	readings atomic.Int64
}

func newSteppedClock(t *testing.T) *steppedClock {
	c := &steppedClock{}
	addr, _ := relay(t, testenv.Redis(t).Addr, c.rewrite)
	c.URL = "redis://" + addr
	return c
}

// rewrite moves each string that is the present time in microseconds, which is how scripts report it.
func (c *steppedClock) rewrite(to io.Writer, from io.Reader) {
	lines := bufio.NewReader(from)
	for {
		line, err := lines.ReadString('\n')
		if err != nil {
			return
		}
		micros, err := strconv.ParseInt(strings.TrimSpace(line), 10, 64)
		if offset := c.offset.Load(); err == nil && offset != 0 && time.Since(time.UnixMicro(micros)).Abs() < time.Minute {
			line = fmt.Sprint(micros+offset, "\r\n")
			c.readings.Add(1)
		}
		if _, err := io.WriteString(to, line); err != nil {
			return
		}
	}
}

// step moves the clock, and returns once the caller's replica has read it several times.
func (c *steppedClock) step(r *rig.Rig, caller rig.Caller, by time.Duration) {
	c.offset.Add(by.Microseconds())
	r.Poll("the replica has read the new time", func() bool {
		caller.Overview()
		return c.readings.Load() >= 5
	})
}

func TestAClockThatStepsForwardFailsNoJobAndFreesNoID(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for _, by := range []time.Duration{3 * time.Hour, 30 * 24 * time.Hour} {
		t.Run(by.String(), func(t *testing.T) {
			t.Parallel()
			clock := newSteppedClock(t)
			r := rig.Start(t, rig.Options{Replicas: 1, RedisURL: clock.URL, YAML: eager, Tune: patientTurns})
			addVM(r, 300, "shared")
			c, other := r.Caller(builder(r, "ci@pve"), rig.Capmox), r.Root(rig.Capmox)
			require.Equal(t, "OK", c.Run(c.Destroy(300)))
			release := busy(r, r.URL(0))
			queued, reserved := c.Data(c.Clone(200, "")), offered(t, c)

			clock.step(r, other, by)
			assert.True(t, other.Check(reserved).SaysTaken(), "the reservation lapsed")
			assert.True(t, other.Check(300).SaysTaken(), "the destroyed guest's ID is free")
			release()
			require.Equal(t, "OK", c.Wait(queued))
		})
	}
}
