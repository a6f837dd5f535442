package store

import (
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
)

// mentions counts the log lines that have some text.
type mentions struct {
	text string
	atomic.Int32
}

func (m *mentions) Write(line []byte) (int, error) {
	if strings.Contains(string(line), m.text) {
		m.Add(1)
	}
	return len(line), nil
}

func (m *mentions) listen(o *Options) { o.Log = zerolog.New(m) }

func TestALostLeaseIsLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, lost := newStore(t), &mentions{text: "lost its lease"}
		holder, other := open(t, s, lost.listen), open(t, s)
		lease := holder.Policy().Lease
		start := func(id string, vmid int) {
			holder.promise(id, vmid)
			holder.do(schedule)
		}
		start("a", 200)
		holder.do(finish("a"))
		time.Sleep(2 * lease)
		start("b", 201)
		require.Zero(t, lost.Load(), "an idle replica lets its lease end")

		holder.cut.Store(true)
		time.Sleep(2 * lease)
		other.do(func(tx *core.Tx) { tx.Reap(false) })
		holder.cut.Store(false)
		require.Empty(t, holder.job("b").Attempt.Owner)
		require.EqualValues(t, 1, lost.Load())

		holder.do(schedule)
		time.Sleep(3 * lease)
		require.EqualValues(t, 2, lost.Load(), "nobody has taken the job yet")
	})
}

func TestAStoreThatIsAlwaysSlowToAnswerIsCalledTooFar(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		far := &mentions{text: "too far"}
		r := open(t, newStore(t), far.listen)
		read := func(times int, lag time.Duration) {
			r.lag.Store(int64(lag))
			for range times {
				r.do(nil)
			}
		}
		for range 5 {
			read(farReadings/2, 50*time.Millisecond)
			read(2, 2*time.Millisecond)
		}
		require.Zero(t, far.Load())
		read(5*farReadings, 50*time.Millisecond)
		require.EqualValues(t, 1, far.Load())
	})
}
