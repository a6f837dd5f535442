package pvesim

import (
	"fmt"
	"time"
)

// signal wakes everyone who waits on it. The cluster's mutex guards it.
type signal struct{ ch chan struct{} }

func (s *signal) next() <-chan struct{} {
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *signal) fire() {
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}

const forever = time.Duration(1<<63 - 1)

// proc stands for one Proxmox process: a handler or a task's worker. Its methods
// need the cluster's mutex, and those that wait let go of it meanwhile.
type proc struct {
	*Sim
	host *Node
	user string
	task *task // nil in a handler

	byHA    bool // it is HA itself, whose calls do the work instead of filing a request
	stamped bool // its log lines begin with the time, as a migration's do
	silent  bool // its output does not reach the task's log

	failure     error // injected, and raised at the next lock
	cannotClean bool  // injected: freeing a disk times out
}

// daemon runs fn as a process of root's that is neither a call nor a task.
func (s *Sim) daemon(host *Node, fn func(*proc)) {
	s.daemons++
	s.running.Go(func() {
		s.mu.Lock()
		defer s.unlock()
		fn(&proc{Sim: s, host: host, user: rootUser})
		s.daemons--
	})
}

// callInside runs the handler of a call that returns a task, as one part of Proxmox calls
// another: without the route's check of privileges.
func (p *proc) callInside(run handler, vmid int, params map[string]string) (string, error) {
	data, err := run(&request{Request: Request{Call: Call{VMID: vmid, Params: params}}, proc: p})
	id, _ := data.(string)
	return id, err
}

// block waits for the channel or for d, and fails if the task is stopped.
func (p *proc) block(wake <-chan struct{}, d time.Duration) error {
	var interrupt chan struct{}
	if p.task != nil {
		interrupt = p.task.interrupt
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	p.unlock()
	defer p.mu.Lock()
	select {
	case <-wake:
	case <-timer.C:
	case <-interrupt:
		return errInterrupted
	case <-p.done:
		return errClosed
	}
	return nil
}

var errInterrupted = die("received interrupt")

func (p *proc) sleep(d time.Duration) error {
	if d <= 0 {
		return nil
	}
	return p.block(nil, d)
}

// mainStep is the work that a task is named for, which takes d.
func (p *proc) mainStep(d time.Duration) error {
	if p.task == nil {
		return p.sleep(d)
	}
	p.stats.AtWork++
	defer func() { p.stats.AtWork-- }()
	if err := p.passGate(gate{"work", p.task.taskType}); err != nil {
		return err
	}
	return p.sleep(d)
}

// await waits up to d for a condition that only changes with the signal.
func (p *proc) await(sig *signal, d time.Duration, ready func() bool) (bool, error) {
	w := p.beginWait(sig, d, ready)
	defer delete(p.waits, w)
	for w.expired || !ready() {
		left := w.left()
		if left <= 0 {
			return false, nil
		}
		if err := p.block(sig.next(), left); err != nil {
			return false, err
		}
	}
	return true, nil
}

// work spends d, stretched by a factor that may change with the signal. It returns by how much it overshot.
func (p *proc) work(sig *signal, d time.Duration, stretch func() float64) (time.Duration, error) {
	for d > 0 {
		began, factor := time.Now(), stretch()
		if err := p.block(sig.next(), time.Duration(float64(d)*factor)); err != nil {
			return 0, err
		}
		d -= time.Duration(float64(time.Since(began)) / factor)
	}
	return -d, nil
}

func (p *proc) logf(format string, args ...any) {
	if p.task == nil || p.silent {
		return
	}
	if p.stamped {
		format = time.Now().Format(time.DateTime) + " " + format
	}
	p.task.log = append(p.task.log, fmt.Sprintf(format, args...))
}

// note logs a line that begins with the time.
func (p *proc) note(format string, args ...any) {
	p.logf(time.Now().Format(time.DateTime)+" "+format, args...)
}

// logNew writes a line that Proxmox has had only since 2026.
func (p *proc) logNew(format string, args ...any) {
	if !p.old {
		p.logf(format, args...)
	}
}

// warnf logs a warning that counts in the task's exit status.
func (p *proc) warnf(format string, args ...any) {
	p.logf("WARN: "+format, args...)
	if p.task != nil {
		p.task.warnings++
	}
}

func (p *proc) injectedFailure() error {
	err := p.failure
	p.failure = nil
	return err
}
