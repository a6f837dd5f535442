package pvesim

import (
	"net/http"
	"time"
)

// Write is a call other than a GET that got past the checks of its privileges and parameters.
type Write struct {
	Call
	// Query is as it was sent. A test can tell equal calls apart by its _dc parameter, which Proxmox ignores.
	Query string
	// Began is when its handler did. Ended is when its task did, if it has one, and zero until then.
	Began, Ended time.Time
	// Error is the call's or its task's. It is empty for a success, even one with warnings.
	Error string

	task *task
}

// serve runs a call's handler, and puts it in the journal if that is kept.
func (r *request) serve() (any, error) {
	r.serving++
	defer func() { r.serving-- }()
	if !r.keepJournal || r.Method == http.MethodGet {
		return r.route.run(r)
	}
	w := &Write{Call: r.Call, Query: r.query, Began: time.Now()}
	r.journal = append(r.journal, w)
	data, err := r.route.run(r)
	upid, _ := data.(string)
	w.Ended, w.task = time.Now(), r.tasks[upid]
	if err != nil {
		w.Error = exitText(err)
	}
	return data, err
}

// Writes returns the journal that Config.Journal asks for, in the order of the calls' arrival.
func (s *Sim) Writes() []Write {
	s.mu.Lock()
	defer s.mu.Unlock()
	out := make([]Write, len(s.journal))
	for i, w := range s.journal {
		out[i] = *w
		if w.task == nil {
			continue
		}
		out[i].Ended, out[i].task = w.task.end, nil
		if w.task.failed() {
			out[i].Error = w.task.exit
		}
	}
	return out
}
