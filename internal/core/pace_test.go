package core

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/pace"
)

var (
	localLane  = job.Lane{Node: "pve1", Storage: "tank"}
	sharedLane = job.Lane{Storage: "ceph"}
)

// pacedLane is a world with one storage, whose tasks a test steps through.
type pacedLane struct {
	*world
	t    *testing.T
	lane job.Lane
}

// These are package pace's limits, stated again so that a change of one fails a test.
const (
	firstCap, minCap, maxCap = 32, 2, 64
	paceFor, countsFor       = 6 * time.Hour, 5 * time.Minute
)

func newPacedLane(t *testing.T, lane job.Lane, queued int) pacedLane {
	l := pacedLane{newWorld(), t, lane}
	l.enqueue("bulk", queued)
	return l
}

func (l pacedLane) enqueue(caller string, n int) {
	for range n {
		_, err := l.apply(l.copyTo(caller, 1000+l.jobs, l.lane))
		require.NoError(l.t, err)
	}
}

// load counts the jobs that have the storage's lock, and those that have its copy lock.
type load struct{ Turns, Copies int }

func (l pacedLane) load() load {
	table := l.view().Table()
	return load{len(table.Holding(job.StorageLock(l.lane))), len(table.Holding(job.CopyLock(l.lane)))}
}

func (l pacedLane) cap() int { return l.view().Pace().Cap(l.lane) }

// oldest returns the job that has been allocating, or copying, for longest.
func (l pacedLane) oldest(copying bool) *job.Job {
	jobs := slices.DeleteFunc(slices.Collect(l.view().Started()), func(j *job.Job) bool { return (j.Attempt.Phase == job.Copying) != copying })
	require.NotEmpty(l.t, jobs)
	return slices.MinFunc(jobs, func(a, b *job.Job) int { return cmp.Or(a.Attempt.Sent.Compare(b.Attempt.Sent), job.ByArrival(a, b)) })
}

// allocate lets the lock's holder take so long, and begin to copy.
func (l pacedLane) allocate(took time.Duration) (j *job.Job, capChanged bool) {
	j, l.now = l.oldest(false), l.now.Add(took)
	events := l.do(func(tx *Tx) {
		tx.Begun(j.Run(), "task-"+j.ID)
		tx.Saw(j.Run(), Progress{Copying: true, Disks: 1})
	})
	return j, slices.ContainsFunc(events, func(e event.Event) bool { return e.Decision == event.CapChanged })
}

func (l pacedLane) allocateEach(times ...time.Duration) {
	for _, took := range times {
		l.allocate(took)
	}
}

func (l pacedLane) conclude(j *job.Job, result job.Outcome) {
	l.do(func(tx *Tx) {
		tx.Conclude(j.Run(), Result{Outcome: result, Progress: Progress{Copying: j.Attempt.Phase == job.Copying}})
	})
}

func TestASecondTurnIsGivenOnlyWhereItIsSafe(t *testing.T) {
	for name, c := range map[string]struct {
		lane       job.Lane
		allocation time.Duration
		turns      int
	}{
		"quick local storage":        {localLane, 3 * time.Second, 2},
		"too near the timeout":       {localLane, 5 * time.Second, 1},
		"shared storage":             {sharedLane, time.Second, 1},
		"storages that are not told": {job.Lane{Node: "pve1", Storage: job.AnyStorage}, time.Second, 1},
	} {
		l := newPacedLane(t, c.lane, 5)
		require.Equal(t, 1, l.load().Turns, "%s: nothing is known yet", name)
		l.allocate(c.allocation)
		require.Equal(t, load{Turns: c.turns, Copies: c.turns + 1}, l.load(), name)
	}
}

func TestWaitingForTheLockIsNotCountedAsAllocation(t *testing.T) {
	l := newPacedLane(t, localLane, 10)
	l.allocateEach(3*time.Second, 3*time.Second, 3*time.Second, 3*time.Second)
	require.Equal(t, 3*time.Second, l.view().Pace().Of(localLane).Allocation)
	require.Equal(t, 2, l.load().Turns)
}

func TestTheCapFallsAsCopiesSlowAllocationAndRisesAgain(t *testing.T) {
	l := newPacedLane(t, sharedLane, 30)
	l.allocateEach(time.Second, 2*time.Second, 3*time.Second, 4*time.Second, 5*time.Second)
	require.GreaterOrEqual(t, l.cap(), firstCap)
	_, reported := l.allocate(6 * time.Second)
	require.True(t, reported)
	require.Equal(t, 4, l.cap())
	for range 2 {
		l.conclude(l.oldest(true), job.Succeeded)
		require.Zero(t, l.load().Turns, "nothing starts at or above the cap")
	}
	l.conclude(l.oldest(true), job.Succeeded)
	require.Equal(t, 1, l.load().Turns)

	l.allocateEach(time.Second, time.Second, time.Second)
	require.Equal(t, 7, l.cap())
}

func TestAStorageThatIsAlwaysSlowKeepsItsCap(t *testing.T) {
	for _, took := range []time.Duration{8 * time.Second, 20 * time.Second} {
		l := newPacedLane(t, localLane, 1)
		l.allocate(took)
		l.enqueue("bulk", 1)
		l.allocate(took)
		require.GreaterOrEqual(t, l.cap(), firstCap, took)
		require.Equal(t, took, l.view().Pace().Of(localLane).Idle)
	}
}

func TestALockTimeoutHalvesTheCapOnlyIfCopiesWereRunning(t *testing.T) {
	l := newPacedLane(t, localLane, 30)
	l.conclude(l.oldest(false), job.StorageTimeout)
	require.Equal(t, firstCap, l.cap())

	l.allocateEach(slices.Repeat([]time.Duration{time.Second}, 9)...)
	require.Equal(t, 2, l.view().Pace().Width(localLane, nil))
	l.conclude(l.oldest(false), job.StorageTimeout)
	require.Equal(t, 5, l.cap())
	require.Equal(t, 1, l.view().Pace().Width(localLane, nil))

	l.now = l.now.Add(paceFor)
	require.Equal(t, firstCap, l.cap(), "a bad day is forgotten")
}

func TestTheCapStaysWithinItsBounds(t *testing.T) {
	l := newPacedLane(t, sharedLane, maxCap+5)
	l.allocateEach(slices.Repeat([]time.Duration{time.Second}, maxCap)...)
	require.Equal(t, load{Copies: maxCap}, l.load())

	l = newPacedLane(t, sharedLane, 5)
	l.allocateEach(time.Second, 9*time.Second)
	require.Equal(t, minCap, l.cap())
}

func TestAPinnedCapDoesNotAdaptAndShortWorkIgnoresIt(t *testing.T) {
	l := newPacedLane(t, sharedLane, 0)
	l.policy.Copies = map[string]int{"ceph": 3}
	l.enqueue("bulk", 5)
	l.allocate(time.Second)
	_, reported := l.allocate(9 * time.Second)
	require.False(t, reported)
	l.allocate(time.Second)
	require.Equal(t, load{Copies: 3}, l.load())

	short := l.write("other", 500, "")
	short.Take(job.StorageLock(sharedLane), job.Exclusive)
	started, err := l.apply(short)
	require.NoError(t, err)
	require.Equal(t, job.Sending, started.State)
}

func TestATurnResumesForTheNextDiskAndEndsAtTheLimit(t *testing.T) {
	l := newPacedLane(t, sharedLane, 1)
	first, _ := l.allocate(time.Second)
	l.do(func(tx *Tx) { tx.Saw(first.Run(), Progress{Disks: 1}) })
	l.enqueue("bulk", 1)
	l.pass(l.policy.Turn - time.Millisecond)
	require.Equal(t, 1, l.load().Copies)
	l.pass(time.Millisecond)
	require.Equal(t, load{Turns: 1, Copies: 2}, l.load())
}

// saturate reports the openings of copies of one disk that share the bandwidth of one, until the lane starts no more.
func (l pacedLane) saturate() {
	report := func(j *job.Job, percent float64) {
		l.do(func(tx *Tx) {
			tx.Begun(j.Run(), "task-"+j.ID)
			tx.Saw(j.Run(), Progress{Copying: true, Disk: 7, Percent: percent})
		})
	}
	for l.load().Turns > 0 {
		j := l.oldest(false)
		report(j, 0)
		l.now = l.now.Add(time.Duration(l.load().Copies-l.load().Turns) * 100 * time.Millisecond)
		report(j, pace.Stretch)
	}
}

func TestTheKneeIsRememberedAndBindsOnlyCopiesThatReportProgress(t *testing.T) {
	l := newPacedLane(t, sharedLane, 20)
	l.saturate()
	require.Equal(t, minCap, l.cap())
	require.Equal(t, load{Copies: 3}, l.load())
	for range 2 {
		l.conclude(l.oldest(true), job.Succeeded)
	}
	require.Equal(t, load{Turns: 1, Copies: 2}, l.load())

	l.allocateEach(time.Second, time.Second, time.Second)
	require.Equal(t, load{Turns: 1, Copies: 5}, l.load(), "these three report nothing")
	l.saturate()
	require.Equal(t, load{Copies: 5}, l.load())
	l.pass(countsFor)
	require.Equal(t, 1, l.load().Turns, "long copies keep nobody out")

	l.now = l.now.Add(24 * time.Hour)
	require.Equal(t, minCap, l.cap())
	l.policy.Copies = map[string]int{"ceph": 9}
	require.Equal(t, 9, l.view().capacity(job.CopyLock(sharedLane)))
}

func TestCopiesAreHeldBackOnlyOnceOneReportsProgress(t *testing.T) {
	l := newPacedLane(t, sharedLane, 20)
	report := func(j *job.Job, percent float64) {
		l.do(func(tx *Tx) { tx.Saw(j.Run(), Progress{Copying: true, Disk: 7, Percent: percent}) })
	}
	for range 10 {
		report(l.oldest(false), 0)
	}
	require.Equal(t, load{Turns: 1, Copies: 11}, l.load())

	l.now = l.now.Add(time.Second)
	report(l.oldest(true), 1)
	report(l.oldest(false), 0)
	require.Equal(t, load{Copies: 11}, l.load(), "a sample of their speed is about to come")
	l.pass(5 * time.Second)
	require.Equal(t, 1, l.load().Turns, "it has not come")
}

func TestALogGoesUnreadOnlyWhileNoAllocationHasBeenThatQuick(t *testing.T) {
	l := newPacedLane(t, sharedLane, 4)
	unread := func(elapsed time.Duration) time.Duration {
		return l.state.At(l.now.Add(elapsed), &l.policy).Pace().NextLook(l.oldest(false), true, elapsed)
	}
	require.Zero(t, unread(0))
	l.allocate(3 * time.Second)
	require.Equal(t, time.Second, unread(0))
	require.Equal(t, 800*time.Millisecond, unread(2*time.Second))
	require.Less(t, unread(2900*time.Millisecond), 40*time.Millisecond)
	require.Zero(t, unread(4*time.Second))
	l.allocateEach(300*time.Millisecond, 3*time.Second)
	require.Zero(t, unread(time.Second))
}

func TestAQuickAllocationIsWatchedCloselyUntilItEnds(t *testing.T) {
	const quick = 300 * time.Millisecond
	l := newPacedLane(t, sharedLane, 4)
	l.allocate(quick)
	wait := l.state.At(l.now.Add(quick), &l.policy).Pace().NextLook(l.oldest(false), true, quick)
	require.Positive(t, wait)
	require.Less(t, wait, 10*time.Millisecond)
}

func TestCallersAlternateInALane(t *testing.T) {
	l := newPacedLane(t, sharedLane, 200)
	l.allocateEach(time.Second, time.Second)
	l.enqueue("late", 3)
	var order []string
	for range 9 {
		j, _ := l.allocate(time.Second)
		order = append(order, j.Asked.Caller)
	}
	require.Equal(t, []string{"bulk", "late", "bulk", "late", "bulk", "late", "bulk", "bulk", "bulk"}, order)
}

func TestOnlyAnotherCallersTaskOnAGuestIsOutwaited(t *testing.T) {
	for caller, state := range map[string]job.State{"alice": job.Queued, "bob": job.Sending} {
		w := newWorld()
		first := must(w.apply(w.write("alice", 500, "")))
		w.do(func(tx *Tx) { tx.Begun(first.Run(), "task") })
		second := must(w.apply(w.write(caller, 500, "")))
		w.pass(w.policy.GuestWait - time.Second)
		require.Equal(t, job.Queued, w.view().Job(second.ID).State, caller)
		w.pass(2 * time.Second)
		require.Equal(t, state, w.view().Job(second.ID).State, caller)
	}
}

func TestATurnThatCountsNoDisksIsTimedByItsKind(t *testing.T) {
	for took, width := range map[time.Duration]int{time.Second: 2, 5 * time.Second: 1} {
		l := newPacedLane(t, localLane, 0)
		for vmid := 500; vmid < 504; vmid++ {
			resize := l.write("bulk", vmid, "")
			resize.Step().Repeatable = true
			resize.Take(job.StorageLock(localLane), job.Shared)
			_, err := l.apply(resize)
			require.NoError(t, err)
		}
		require.Equal(t, 1, l.load().Turns)
		l.now = l.now.Add(took)
		l.conclude(l.oldest(false), job.Succeeded)
		require.Equal(t, width, l.load().Turns)
		require.Equal(t, min(took/3, time.Second), l.view().Pace().NextLook(l.oldest(false), false, 0))
		require.Equal(t, 1, l.view().Pace().Width(localLane, nil), "it says nothing of a clone's allocation")
	}
}
