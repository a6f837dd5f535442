package migrate

import (
	"cmp"
	"time"

	"github.com/pvegate/pvegate/internal/core/job"
)

// oldJob is a job of format 1, which was one call and had all its fields side by side.
type oldJob struct {
	ID    string    `json:"id"`
	State job.State `json:"state"`

	Kind       string    `json:"kind"`
	Caller     string    `json:"caller"`
	Client     string    `json:"client"`
	Origin     string    `json:"origin"`
	Created    time.Time `json:"created"`
	Node       string    `json:"node"`
	GuestType  string    `json:"guest_type"`
	VMID       int       `json:"vmid"`
	Source     int       `json:"source"`
	Name       string    `json:"name"`
	Settings   string    `json:"settings"`
	Lasting    bool      `json:"lasting"`
	Identity   string    `json:"identity"`
	Claims     bool      `json:"claims"`
	Overwrites bool      `json:"overwrites"`
	Destroys   bool      `json:"destroys"`
	Digest     string    `json:"digest"`
	Login      string    `json:"login"`

	// The first release stored no locks, only lanes.
	Locks   []job.Need `json:"locks"`
	Lanes   []job.Lane `json:"lanes"`
	Class   job.Class  `json:"class"`
	Retries bool       `json:"retries"`
	Request []byte     `json:"request"`

	Spare      string        `json:"spare"`
	UPID       string        `json:"upid"`
	Patience   time.Duration `json:"patience"`
	Holder     string        `json:"holder"`
	Unanswered bool          `json:"unanswered"`
	Seen       bool          `json:"seen"`

	Owner        string    `json:"owner"`
	Epoch        int       `json:"epoch"`
	Inherited    bool      `json:"inherited"`
	Sent         time.Time `json:"sent"`
	Read         int       `json:"read"`
	Percent      float64   `json:"percent"`
	Turn         time.Time `json:"turn"`
	Blind        time.Time `json:"blind"`
	NeedsWatcher bool      `json:"needs_watcher"`
	// Watcher is another caller's credential, borrowed once the job's own had died.
	Watcher []byte `json:"watcher"`

	Attempts  int           `json:"attempts"`
	Tasks     []string      `json:"tasks"`
	Stop      bool          `json:"stop"`
	Parked    bool          `json:"parked"`
	NoRepeat  bool          `json:"no_repeat"`
	Unsure    time.Time     `json:"unsure"`
	BusySince time.Time     `json:"busy_since"`
	Waited    time.Duration `json:"waited"`
	QueuedAt  time.Time     `json:"queued_at"`
	NotBefore time.Time     `json:"not_before"`

	Log     []string    `json:"log"`
	Ended   time.Time   `json:"ended"`
	Exit    string      `json:"exit"`
	Cause   job.Outcome `json:"cause"`
	Orphans []string    `json:"orphans"`
	Slot    string      `json:"slot"`
	Thinned bool        `json:"thinned"`

	// No release wrote these, only the last builds before format 2.
	Home      string    `json:"home"`
	Touch     job.Touch `json:"touch"`
	Emergency bool      `json:"emergency"`
	Immediate bool      `json:"immediate"`
	Doubtful  bool      `json:"doubtful"`
	GivenUp   bool      `json:"given_up"`
	Awaited   bool      `json:"awaited"`
	TurnUntil time.Time `json:"turn_until"`
}

func (old *oldJob) convert() *job.Job {
	j := &job.Job{
		ID: old.ID, State: old.State,
		Asked: job.Request{
			Kind: old.Kind, Caller: old.Caller, Client: old.Client, Origin: old.Origin, At: old.Created,
			Node: old.Node, Home: old.Home, GuestType: old.GuestType, VMID: old.VMID, Source: old.Source, Name: old.Name,
			Identity: old.Identity, Settings: old.Settings, Effect: old.effect(), Touch: old.Touch,
			Lasting: old.Lasting, Emergency: old.Emergency, Immediate: old.Immediate, Doubtful: old.Doubtful,
			Synchronous: old.Patience > 0, MaxStorageWait: old.Patience, Digest: old.Digest, Login: old.Login,
		},
		Reply: job.Reply{IDToIssue: old.Spare, TaskID: old.UPID, WaitsAt: old.Holder, Unanswered: old.Unanswered, GivenUp: old.GivenUp, Seen: old.Seen},
		Steps: []job.Step{{Sealed: old.Request, Locks: old.Locks, Lanes: old.Lanes, Class: old.Class, Repeatable: old.Retries}},
		Tries: old.Attempts, Attempt: old.attempt(), Untraced: old.Unsure,

		Waiting: job.Waiting{Since: old.QueuedAt, Before: old.Waited, NotBefore: old.NotBefore, BusySince: old.BusySince},
		Control: job.Control{Cancelled: old.Stop, Parked: old.Parked, Hurried: old.Awaited, NoRepeat: old.NoRepeat},
		Tasks:   old.Tasks, Log: old.Log, Orphans: old.Orphans,
	}
	if j.Finished() {
		j.End = job.End{Outcome: old.outcome(), Exit: old.Exit, At: old.Ended, Slot: old.Slot, Thinned: old.Thinned}
	} else if old.Locks == nil {
		takeLanes(j)
	}
	return j
}

// convertDormant makes a job of a call that was sent at once. A replica takes it up, watches it to its end, and never sends it again.
func (old *oldJob) convertDormant() *job.Job {
	j := old.convert()
	j.State, j.Asked.Immediate, j.Control.NoRepeat = job.Running, true, true
	j.Attempt.Owner, j.Reply.WaitsAt = "", ""
	return j
}

func (old *oldJob) effect() job.Effect {
	switch {
	case old.Overwrites:
		return job.Replaces
	case old.Claims:
		return job.Makes
	case old.Destroys:
		return job.Removes
	}
	return ""
}

func (old *oldJob) outcome() job.Outcome {
	if old.State == job.Done {
		return job.Succeeded
	}
	return cmp.Or(old.Cause, job.FailedInProxmox)
}

func (old *oldJob) attempt() job.Attempt {
	a := job.Attempt{
		Owner: old.Owner, Epoch: old.Epoch, TakenOver: old.Inherited, Sent: old.Sent,
		TurnUntil: old.TurnUntil, LinesRead: old.Read, Percent: old.Percent,
	}
	if old.State != job.Sending && old.State != job.Running {
		return a
	}
	a.PhaseSince = cmp.Or(old.Blind, old.Turn, old.Sent)
	switch {
	case old.NeedsWatcher, old.Watcher != nil: // Credentials are no longer borrowed, so the job is back to its own dead one.
		a.Phase, a.Owner = job.LockedOut, ""
	case !old.Blind.IsZero():
		a.Phase = job.Silent
	case !old.Turn.IsZero():
		a.Phase = job.Allocating
	default:
		a.Phase = job.Copying
	}
	return a
}

// takeLanes gives a job of the first release the locks that follow from its lanes.
func takeLanes(j *job.Job) {
	step := j.Step()
	step.Take(job.NodeLock(j.Asked.Node), job.Shared)
	if j.Asked.GuestType != "" {
		step.Take(job.GuestLock(j.Asked.VMID), job.Exclusive)
	}
	if j.Asked.Source != 0 {
		step.Take(job.GuestLock(j.Asked.Source), job.Shared)
	}
	for _, lane := range step.Lanes {
		if lane.Guest != 0 {
			step.Take(job.SourceLock(lane.Guest), job.Exclusive)
			continue
		}
		step.Take(job.StorageLock(lane), !step.Repeatable)
		if step.Class != job.Short {
			step.Take(job.CopyLock(lane), job.Shared)
		}
	}
}
