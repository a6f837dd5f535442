package pace

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// storageModel runs batches of copies through a Flow, in virtual time.
type storageModel struct {
	flow Flow
	now  time.Time
	rand *rand.Rand
	// knee is how many copies fill the storage, with so many ended. Others share what those have.
	knee func(ended int) float64
	// allocation and copy are in seconds, the latter for the smallest disk alone.
	allocation, copy float64
	// disks is how many different ones are copied in turn. They come in three sizes.
	disks int
	// speed is a factor for a place on the disk, and noise the most by which any second's speed differs.
	speed func(percent float64) float64
	noise float64
	// slows is the factor by which every copy's speed changes once four have ended.
	slows  float64
	silent bool
}

type modelCopy struct {
	job                                    string
	disk                                   uint32
	began, percent, luck, poll, saved, was float64
	seen, opened                           bool
}

// run returns the mean and the last time at which a copy ends. If fixed is not zero, that is the cap.
func (m *storageModel) run(n, fixed int) (mean, last float64) {
	const steps = 250
	step := m.copy / steps
	var running []*modelCopy
	started, ended, lockFree := 0, 0, 0.0
	for tick := 0; ended < n; tick++ {
		last, m.now = float64(tick)*step, m.now.Add(time.Duration(step*float64(time.Second)))
		allocating, counted := 0, 0
		for _, c := range running {
			if !c.seen {
				allocating++
			} else if fixed > 0 || m.flow.counts(m.now, c.job) {
				counted++
			}
		}
		limit := fixed
		if fixed == 0 {
			limit = m.flow.limit(m.now, n-started)
		}
		if started < n && allocating < 2 && allocating+counted < limit {
			lockFree = max(lockFree, last) + m.allocation
			running = append(running, &modelCopy{job: fmt.Sprint(started), disk: uint32(1 + started%m.disks), began: lockFree, luck: 1})
			started++
		}
		copying := running
		for len(copying) > 0 && copying[len(copying)-1].began > last {
			copying = copying[:len(copying)-1]
		}
		share := min(m.knee(ended)/float64(len(copying)), 1)
		if ended >= 4 {
			share *= m.slows
		}
		for _, c := range copying {
			if m.noise > 0 && m.rand.Float64() < step {
				c.luck = 1 + m.noise*(2*m.rand.Float64()-1)
			}
			for range 4 { // in parts, so as not to leap past the end of an empty stretch
				c.percent += 25.0 / steps * share * c.luck * m.speed(c.percent) / float64(1+(c.disk-1)%3)
			}
			if c.percent >= 100 {
				m.flow.end(m.now, c.job)
				ended, mean = ended+1, mean+last/float64(n)
			} else if last >= c.poll {
				m.watch(c, last)
			}
		}
		running = slices.DeleteFunc(running, func(c *modelCopy) bool { return c.percent >= 100 })
	}
	return mean, last
}

// watch reports as the engine does: whole percents, seen late, and but for the first and the opening at most once a second.
func (m *storageModel) watch(c *modelCopy, now float64) {
	percent, gap := math.Floor(c.percent), max((now-c.began)/8, 0.05)
	opens := !c.opened && percent >= Stretch
	if !m.silent && (!c.seen || opens || (percent > c.was && (c.was == 0 || now-c.saved >= 1))) {
		m.flow.see(m.now, c.job, c.disk, percent)
		c.saved, c.was = now, percent
	}
	if c.seen, c.opened = true, c.opened || opens; c.opened {
		gap *= 2
	}
	c.poll = now + min(gap, 2)
}

func always(x float64) func(int) float64 { return func(int) float64 { return x } }

func newStorageModel(seed uint64, knee float64) *storageModel {
	return &storageModel{
		now: time.Unix(1e9, 0), rand: rand.New(rand.NewPCG(seed, 1)), knee: always(knee),
		allocation: 0.3, copy: 5, disks: 1, speed: func(float64) float64 { return 1 }, slows: 1,
	}
}

// best returns the least mean and last times that a fixed cap gives, to someone who knows the knee.
func (m *storageModel) best(n int) (mean, last float64) {
	mean, last = math.Inf(1), math.Inf(1)
	for _, fixed := range []int{int(m.knee(n)), int(m.knee(n)) + 1, n} {
		control := *m
		control.flow, control.noise, control.silent = Flow{}, 0, true
		itsMean, itsLast := control.run(n, fixed)
		mean, last = min(mean, itsMean), min(last, itsLast)
	}
	return mean, last
}

// beside runs a batch, and returns its times as multiples of the best.
func (m *storageModel) beside(n int) (mean, last float64) {
	bestMean, bestLast := m.best(n)
	mean, last = m.run(n, 0)
	return mean / bestMean, last / bestLast
}

func TestTheCapFindsTheKnee(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change func(*storageModel)
		// These bound the mean time of a cold and of a warm batch, and the last copy's.
		cold, warm, last float64
	}{
		"like disks":         {func(*storageModel) {}, 1.15, 1.1, 1.1},
		"long copies":        {func(m *storageModel) { m.copy = 60 }, 1.55, 1.2, 1.1},
		"slow allocation":    {func(m *storageModel) { m.allocation = 1 }, 1.15, 1.1, 1.1},
		"three sizes":        {func(m *storageModel) { m.disks = 3 }, 1.5, 1.2, 1.2},
		"no two disks alike": {func(m *storageModel) { m.disks, m.copy = 50, 30 }, 1.5, 1.2, 1.15},
		"noisy progress":     {func(m *storageModel) { m.noise, m.copy = 0.3, 20 }, 1.5, 1.2, 1.15},
		"an empty end":       {func(m *storageModel) { m.copy, m.speed = 30, leaps(30, 100) }, 1.5, 1.2, 1.15},
		"an empty middle":    {func(m *storageModel) { m.copy, m.speed = 30, leaps(10, 60) }, 1.5, 1.2, 1.1},
		"a quick start":      {func(m *storageModel) { m.copy, m.speed = 30, leaps(0, 2) }, 1.85, 1.4, 1.1},
	} {
		for _, knee := range []float64{1, 4, maxCap} {
			for _, n := range []int{12, 50} {
				m := newStorageModel(1, knee)
				c.change(m)
				bestMean, bestLast := m.best(n)
				for _, bound := range []float64{c.cold, c.warm} {
					mean, last := m.run(n, 0)
					assert.LessOrEqual(t, mean/bestMean, bound, "the mean: %s, knee %v, %d copies", name, knee, n)
					assert.LessOrEqual(t, last/bestLast, c.last, "the last: %s, knee %v, %d copies", name, knee, n)
				}
			}
		}
	}
}

func TestNoiseIsNotTakenForAKnee(t *testing.T) {
	t.Parallel()
	const seeds = 40
	var misled int
	for seed := range uint64(seeds) {
		m := newStorageModel(seed, maxCap)
		m.noise, m.copy = 0.3, 20
		_, best := m.best(12)
		if _, last := m.run(12, 0); last > 1.2*best {
			misled++
		}
	}
	require.Zero(t, misled)
}

// leaps makes a part of a disk ten times as quick to copy.
func leaps(from, to float64) func(float64) float64 {
	return func(percent float64) float64 {
		if percent >= from && percent < to {
			return 10
		}
		return 1
	}
}

func TestTheCapFollowsAStorageThatChanges(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ from, to float64 }{{1, maxCap}, {1, 4}, {4, 1}, {maxCap, 1}, {maxCap, 4}} {
		m := newStorageModel(1, c.from)
		m.run(12, 0)
		m.knee = always(c.to)
		mean, last := m.beside(50)
		assert.Less(t, mean, 1.2, "%v, between batches", c)
		assert.Less(t, last, 1.1, "%v, between batches", c)

		m = newStorageModel(1, 0)
		m.knee = func(ended int) float64 { return []float64{c.from, c.to}[min(ended/10, 1)] }
		if m.run(60, 0); c.to < maxCap {
			assert.InDelta(t, c.to, m.flow.Knee, 1, "%v, within a batch", c)
		} else {
			assert.Greater(t, m.flow.cap(), 16, "%v, within a batch", c)
		}
	}
}

func TestCopiesThatAllSlowDownAreNotHeldToTwo(t *testing.T) {
	m := newStorageModel(1, maxCap)
	m.slows = 0.4
	m.run(100, 0)
	require.Greater(t, m.flow.cap(), 16)
}

func TestCopiesThatReportNothingAreNotHeldBack(t *testing.T) {
	m := newStorageModel(1, 1)
	m.run(12, 0)
	require.Equal(t, minCap, m.flow.cap())
	m.knee, m.silent = always(maxCap), true
	mean, last := m.beside(50)
	require.Less(t, max(mean, last), 1.01)
}

func TestNoProgressInALogUpsetsTheFlow(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	percents := []float64{0, 0.01, 1, 4, 5, 50, 99.99, 100}
	pauses := []time.Duration{-time.Hour, 0, 0, 1, time.Millisecond, time.Second, 1000 * time.Hour}
	var f Flow
	now := time.Unix(1e9, 0)
	for range 5000 {
		kept := f
		before, err := json.Marshal(f)
		require.NoError(t, err)
		now = now.Add(pauses[random.IntN(len(pauses))])
		if job := fmt.Sprint(random.IntN(5)); random.IntN(8) == 0 {
			f.end(now, job)
		} else {
			f.see(now, job, uint32(random.IntN(1+39*random.IntN(2))), percents[random.IntN(len(percents))])
		}
		after, err := json.Marshal(kept)
		require.NoError(t, err)
		require.Equal(t, before, after, "a stored record was changed in place")
		require.LessOrEqual(t, len(f.Openings), maxOpenings)
		require.LessOrEqual(t, len(f.Meters), 5)
		require.True(t, f.limit(now, 1000) >= minCap && f.limit(now, 1000) <= maxCap)
	}
}
