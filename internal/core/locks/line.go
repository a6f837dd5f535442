package locks

import (
	"slices"

	"github.com/pvegate/pvegate/internal/core/job"
)

// line returns, in order of arrival, the unfinished jobs that need a guest's or a file's lock alone,
// or those that share it. It is nil for any other lock. The caller must not change the list.
func (x *Index) line(lock job.Lock, alone bool) []*job.Job {
	if !lock.Ordered() {
		return nil
	}
	return x.lines[job.Need{Lock: lock, Alone: alone}]
}

// lineUp replaces one version of a job with the next. Either may be nil. A job
// that keeps its place is not taken out, as thousands of clones may share one template's line.
func (x *Index) lineUp(before, after *job.Job) {
	var room [2][4]job.Need // Few jobs stand in more lines, so this spares two allocations.
	left, joined := appendLines(room[0][:0], before), appendLines(room[1][:0], after)
	if len(left) > 0 && slices.Equal(left, joined) && job.ByArrival(before, after) == 0 {
		for _, name := range left {
			at, _ := slices.BinarySearchFunc(x.lines[name], before, job.ByArrival)
			x.lines[name][at] = after
		}
		return
	}
	for _, name := range left {
		enlist(x.lines, name, before, -1)
	}
	for _, name := range joined {
		enlist(x.lines, name, after, +1)
	}
}

func appendLines(lines []job.Need, j *job.Job) []job.Need {
	if j == nil || j.Finished() {
		return nil
	}
	for _, need := range j.Step().Locks {
		if need.Ordered() {
			lines = append(lines, need)
		}
	}
	return lines
}
