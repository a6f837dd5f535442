package core

import "slices"

// guestLine names the unfinished jobs that need a guest's lock alone, or those that share it.
type guestLine struct {
	vmid  int
	alone bool
}

// line returns those jobs in order of arrival, or nil if the lock is not a guest's. The caller must not change the list.
func (s *State) line(lock Lock, alone bool) []*Job {
	if lock.Kind != guestKind {
		return nil
	}
	return s.lines[guestLine{lock.Guest, alone}]
}

// lineUp replaces one version of a job with the next. Either may be nil. A job
// that keeps its place is not taken out, as thousands of clones may share one template's line.
func (s *State) lineUp(before, after *Job) {
	left, joined := guestLines(before), guestLines(after)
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

func guestLines(j *Job) (names []guestLine) {
	if j == nil || j.Finished() {
		return nil
	}
	for _, need := range j.Locks {
		if need.Kind == guestKind {
			names = append(names, guestLine{need.Guest, need.Alone})
		}
	}
	return names
}
