package core

import "slices"

// line returns, in order of arrival, the unfinished jobs that need a guest's or a file's lock alone,
// or those that share it. It is nil for any other lock. The caller must not change the list.
func (s *State) line(lock Lock, alone bool) []*Job {
	if !lock.ordered() {
		return nil
	}
	return s.lines[Need{lock, alone}]
}

// lineUp replaces one version of a job with the next. Either may be nil. A job
// that keeps its place is not taken out, as thousands of clones may share one template's line.
func (s *State) lineUp(before, after *Job) {
	left, joined := linesOf(before), linesOf(after)
	if len(left) > 0 && slices.Equal(left, joined) && byArrival(before, after) == 0 {
		for _, name := range left {
			at, _ := slices.BinarySearchFunc(s.lines[name], before, byArrival)
			s.lines[name][at] = after
		}
		return
	}
	for _, name := range left {
		enlist(s.lines, name, before, -1)
	}
	for _, name := range joined {
		enlist(s.lines, name, after, +1)
	}
}

func linesOf(j *Job) (lines []Need) {
	if j == nil || j.Finished() {
		return nil
	}
	for _, need := range j.Locks {
		if need.ordered() {
			lines = append(lines, need)
		}
	}
	return lines
}
