package pvesim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Task is a task as it stood when it was asked for.
type Task struct {
	UPID       string
	Node       string
	Type       string // such as qmclone
	ID         string // as in the UPID: for a clone, the source
	VMID       int    // the guest that it works on: for a clone, the new one
	User       string // the user or token
	Running    bool
	ExitStatus string // OK, WARNINGS: n or the error; empty while running
	Started    time.Time
	Ended      time.Time
	Log        []string
}

type task struct {
	upid
	text       string
	seq, vmid  int
	began, end time.Time
	exit       string // empty while running
	log        []string
	warnings   int
	interrupt  chan struct{}
	ended      signal
}

func (t *task) snapshot() Task {
	return Task{
		UPID: t.text, Node: t.node, Type: t.taskType, ID: t.id, VMID: t.vmid, User: t.user,
		Running: t.exit == "", ExitStatus: t.exit, Started: t.began, Ended: t.end, Log: slices.Clone(t.log),
	}
}

// fork starts a task and returns its UPID, before the task has done anything.
func (p *proc) fork(taskType, id string, vmid int, run func(*proc) error) (string, error) {
	if p.faults.takeWorkerFault(taskType) {
		return "", die("got no worker upid - start worker failed")
	}
	n, now := p.host, time.Now()
	n.pid = n.pid%(1<<22-1) + 1 // Linux's highest
	p.taskSeq++
	t := &task{
		upid: upid{
			node: n.name, pid: int64(n.pid), pstart: int64(now.Sub(n.booted) / (10 * time.Millisecond)),
			start: now.Unix(), taskType: taskType, id: strings.Clone(id), user: strings.Clone(p.user),
		},
		seq: p.taskSeq, vmid: vmid, began: now, interrupt: make(chan struct{}, 1),
	}
	t.text = t.String()
	p.tasks[t.text] = t
	n.active = append(n.active, t)
	p.stats.Tasks++
	p.stats.RunningTasks++
	worker := &proc{Sim: p.Sim, host: n, user: p.user, task: t, failure: p.faults.takeTaskFault(taskType)}
	p.running.Go(func() {
		p.mu.Lock()
		defer p.unlock()
		err := worker.passGate(gate{"task", taskType})
		if err == nil {
			err = worker.sleep(p.timings.Load().TaskStart)
		}
		if err != nil {
			worker.failure = err // run must still undo what its handler began
		}
		if err = run(worker); err == nil {
			err = worker.injectedFailure()
		}
		worker.finish(err)
	})
	return t.text, nil
}

func (p *proc) finish(err error) {
	t, n := p.task, p.host
	switch {
	case err != nil:
		t.exit = strings.ReplaceAll(exitText(err), "\n", " ")
		if t.exit == "" {
			t.exit = "unexpected status"
		}
		p.stats.FailedTasks++
		p.logf("TASK ERROR: %s", t.exit)
	case t.warnings > 0:
		t.exit = fmt.Sprintf("WARNINGS: %d", t.warnings)
		p.logf("TASK %s", t.exit)
	default:
		t.exit = "OK"
		p.logf("TASK OK")
	}
	t.end = time.Now()
	t.ended.fire()
	p.taskEnded.fire()
	p.stats.RunningTasks--
	n.active = slices.DeleteFunc(n.active, func(other *task) bool { return other == t })
	n.finished = append(n.finished, t)
	if p.keepTasks > 0 && len(n.finished) > p.keepTasks {
		delete(p.tasks, n.finished[0].text)
		n.finished[0] = nil
		n.finished = n.finished[1:]
	}
}

// exitText spells out the bad parameters, which a reply would carry in its body.
func exitText(err error) string {
	r := refusalOf(err)
	if len(r.Errors) == 0 {
		return err.Error()
	}
	text := fmt.Sprint(r.Status, " ", r.Error())
	for _, key := range slices.Sorted(maps.Keys(r.Errors)) {
		text += "\n" + key + ": " + r.Errors[key]
	}
	return text
}

func (t *task) stop() {
	select {
	case t.interrupt <- struct{}{}:
	default:
	}
}

func (t *task) failed() bool {
	return t.exit != "" && t.exit != "OK" && !strings.HasPrefix(t.exit, "WARNINGS: ")
}

// linger waits for a task that the caller asked to wait for. If it ends in time,
// its outcome is the call's.
func (p *proc) linger(id string, seconds int, errPrefix string) (any, error) {
	t := p.tasks[id]
	ended, err := p.await(&t.ended, time.Duration(seconds)*time.Second, func() bool { return t.exit != "" })
	switch {
	case !ended:
		return id, err
	case t.failed():
		return nil, die("%s%s", errPrefix, t.exit)
	}
	return nil, nil
}

// runTask starts a task and waits for its end, as a command line tool does.
func (p *proc) runTask(start func() (string, error)) error {
	id, err := start()
	if err != nil {
		return err
	}
	t := p.tasks[id]
	if _, err := p.await(&t.ended, forever, func() bool { return t.exit != "" }); err != nil {
		return err
	}
	if t.failed() {
		return die("%s", t.exit)
	}
	return nil
}
