package core

import (
	"slices"
	"strconv"
)

// AnyStorage stands for all that a node can reach, when a job's storages are not known.
const AnyStorage = "*"

// Lane is one of Proxmox's locks: a node's local storage, a shared storage (no
// Node), or a guest that can be cloned only once at a time.
type Lane struct {
	Node    string `json:"node,omitempty"`
	Storage string `json:"storage,omitempty"`
	Guest   int    `json:"guest,omitempty"`
}

func (l Lane) String() string {
	switch {
	case l.Guest != 0:
		return "guest " + strconv.Itoa(l.Guest)
	case l.Node == "":
		return l.Storage
	}
	return l.Node + "/" + l.Storage
}

// overlaps reports whether two lanes may be the same lock.
func (l Lane) overlaps(other Lane) bool {
	covers := func(a, b Lane) bool {
		return a.Storage == AnyStorage && b.Guest == 0 && (b.Node == a.Node || b.Node == "")
	}
	return l == other || covers(l, other) || covers(other, l)
}

// Load is what a lane carries.
type Load struct {
	// Turns counts the jobs that may be holding or awaiting the lock.
	Turns int
	// Copies counts the started jobs that the copy cap applies to.
	Copies int
	// Jobs counts all started jobs.
	Jobs int
}

// HasTurn reports whether a started job is still counted as allocating.
func (v View) HasTurn(j *Job) bool { return !j.Turn.IsZero() && v.Now.Sub(j.Turn) < v.Policy.Turn }

// Loads returns the load of each lane that has one.
func (v View) Loads() map[Lane]Load {
	loads := map[Lane]Load{}
	for j := range v.Started() {
		v.addLoad(loads, j)
	}
	return loads
}

func (v View) addLoad(loads map[Lane]Load, j *Job) {
	if !j.Blind.IsZero() {
		return
	}
	for _, lane := range j.Lanes {
		load := loads[lane]
		load.Jobs++
		if v.HasTurn(j) {
			load.Turns++
		}
		if j.Class != Short {
			load.Copies++
		}
		loads[lane] = load
	}
}

func (v View) hasRoom(lane Lane, loads map[Lane]Load, j *Job) bool {
	load := loads[lane]
	for other, there := range loads {
		if other != lane && there.Turns > 0 && lane.overlaps(other) {
			return false
		}
	}
	if lane.Guest != 0 {
		return load.Jobs == 0
	}
	width := v.Width(lane)
	if !j.Retries { // It cannot afford to time out.
		width = 1
	}
	return load.Turns < width && (j.Class == Short || load.Copies < v.Cap(lane))
}

// round places a new job after its caller's others in the same lanes, but no
// later than the round being served. So a batch of 200 cannot starve one.
func (v View) round(j *Job) int {
	serving, own := -1, -1
	for _, queue := range v.state.queues {
		first := queue[0]
		if first.Class != j.Class || !slices.ContainsFunc(first.Lanes, func(l Lane) bool { return slices.Contains(j.Lanes, l) }) {
			continue
		}
		// A job put back for a retry keeps an old round, which says nothing of today's.
		if at := slices.IndexFunc(queue, func(q *Job) bool { return q.Epoch == 0 }); at >= 0 && (serving < 0 || queue[at].Round < serving) {
			serving = queue[at].Round
		}
		if first.Caller == j.Caller {
			own = max(own, queue[len(queue)-1].Round)
		}
	}
	return max(serving, own+1)
}

// Queue returns all queued jobs in the order in which they would start.
func (v View) Queue() []*Job {
	var jobs []*Job
	for _, queue := range v.state.queues {
		jobs = append(jobs, queue...)
	}
	slices.SortFunc(jobs, startOrder)
	return jobs
}
