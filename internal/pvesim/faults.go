package pvesim

import (
	"slices"
	"sync/atomic"
)

type faults struct {
	hooks         []*func(Request) Fault // replaced, never changed in place
	locks         []*LockFault
	tasks         []taskFault
	failCopies    int
	unseenVolumes int      // resizes that are yet to miss their volume
	workers       []string // task types
	resizes       []bool   // whether the disk grows before the timeout
	gates         map[gate]int
	opened        signal
}

// Fault is what a hook does to a request.
type Fault struct {
	Run    bool // serve the call first, and throw its reply away
	Hangup bool // close the connection without a reply
	Status int  // reply with this status and no body
	Reason string
}

// The usual faults.
var (
	Pass         = Fault{}
	Drop         = Fault{Hangup: true}
	Drop596      = Fault{Status: 596, Reason: "Connection timed out"}
	LoseReplyEOF = Fault{Run: true, Hangup: true}
	LoseReply596 = Fault{Run: true, Status: 596, Reason: "Connection timed out"}
)

// OnRequest shows each authenticated API request to hook before it is served. The
// hook may block, and may call the simulator, but must return before Close can.
// It must not change the request's maps. The first hook that does not Pass decides.
func (s *Sim) OnRequest(hook func(Request) Fault) (remove func()) {
	s.mu.Lock()
	defer s.unlock()
	s.faults.hooks = append(slices.Clone(s.faults.hooks), &hook)
	return func() {
		s.mu.Lock()
		defer s.unlock()
		s.faults.hooks = slices.DeleteFunc(slices.Clone(s.faults.hooks), func(h *func(Request) Fault) bool { return h == &hook })
	}
}

// Inject applies a fault to the next n requests for a route, such as RouteClone.
func (s *Sim) Inject(route string, n int, fault Fault) {
	mustBeRoute(route)
	var seen atomic.Int64
	s.OnRequest(func(r Request) Fault {
		if r.Is(route) && seen.Add(1) <= int64(n) {
			return fault
		}
		return Pass
	})
}

// LockFault makes waits for a storage lock time out at once.
type LockFault struct {
	Storage string // empty for any
	Count   int    // how many time out
	Skip    int    // how many succeed first, so that a later disk of a guest fails
	CleanUp bool   // the failed call cannot free the disks it has made either
	Frees   bool   // strike when a disk is freed, instead of when one is allocated
}

// InjectLockTimeouts arms a LockFault.
func (s *Sim) InjectLockTimeouts(f LockFault) {
	s.mu.Lock()
	defer s.unlock()
	s.faults.locks = append(s.faults.locks, &f)
}

// TimeOutAllocations makes the next n allocations on a storage time out on its lock at once.
func (s *Sim) TimeOutAllocations(storage string, n int) {
	s.InjectLockTimeouts(LockFault{Storage: storage, Count: n})
}

func (f *faults) takeLockFault(storage string, freeing bool) *LockFault {
	for _, l := range f.locks {
		if l.Count <= 0 || l.Frees != freeing || l.Storage != "" && l.Storage != storage {
			continue
		}
		if l.Skip > 0 {
			l.Skip--
			continue
		}
		l.Count--
		return l
	}
	return nil
}

type taskFault struct{ taskType, message string }

// FailNextTask makes the next task of a type, such as qmclone, fail with the
// message before it changes anything. An empty type means any.
func (s *Sim) FailNextTask(taskType, message string) {
	s.mu.Lock()
	defer s.unlock()
	s.faults.tasks = append(s.faults.tasks, taskFault{taskType, message})
}

func (f *faults) takeTaskFault(taskType string) error {
	for i, t := range f.tasks {
		if t.taskType == "" || t.taskType == taskType {
			f.tasks = slices.Delete(f.tasks, i, i+1)
			return die("%s", t.message)
		}
	}
	return nil
}

// FailNextWorker makes the next call that would start a task of a type answer "got
// no worker upid" instead. What the call wrote before that stays. An empty type means any.
func (s *Sim) FailNextWorker(taskType string) {
	s.mu.Lock()
	defer s.unlock()
	s.faults.workers = append(s.faults.workers, taskType)
}

func (f *faults) takeWorkerFault(taskType string) bool {
	i := slices.IndexFunc(f.workers, func(t string) bool { return t == "" || t == taskType })
	if i >= 0 {
		f.workers = slices.Delete(f.workers, i, i+1)
	}
	return i >= 0
}

// TimeOutNextResize makes qemu-img time out in the next resize that runs it: that of
// a container or a stopped VM on file storage. The disk may have grown by then.
func (s *Sim) TimeOutNextResize(grown bool) {
	s.mu.Lock()
	defer s.unlock()
	s.faults.resizes = append(s.faults.resizes, grown)
}

// HideVolumeFromResizes makes the next n resizes say that their volume does not exist, as a node
// does that has not yet noticed a file which another has just made on shared storage.
func (s *Sim) HideVolumeFromResizes(n int) {
	s.mu.Lock()
	defer s.unlock()
	s.faults.unseenVolumes += n
}

// FailCopies makes the next n disk copies fail, after their disks are allocated.
func (s *Sim) FailCopies(n int) {
	s.mu.Lock()
	defer s.unlock()
	s.faults.failCopies += n
}
