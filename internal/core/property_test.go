package core

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var (
	someLanes    = []Lane{{Node: "pve1", Storage: "a"}, {Node: "pve1", Storage: "b"}, {Storage: "shared"}, {Guest: 9000}}
	someCallers  = []string{"alice", "bob", "carol"}
	someReplicas = []string{"a", "b"}
	someResults  = []Result{
		Succeeded, Succeeded, Succeeded, Errored, StorageTimeout, GuestTimeout, IDTaken, GuestChanged, Unauthorized, GuestGone, NotSent, NotStarted, Unreachable, NoTrace, Unknown,
	}
)

// model plays clients, replicas and Proxmox against the rules, and keeps its own
// account of who was given what.
type model struct {
	*world
	guests map[int]bool
	// given is the last caller that was told an ID is theirs, and when.
	given map[int]grant
	ended map[string]JobState
	all   []string
}

type grant struct {
	caller string
	at     time.Time
}

func pick[T any](t *rapid.T, label string, from []T) T {
	if len(from) == 0 {
		t.Skip("nothing to pick")
	}
	return rapid.SampledFrom(from).Draw(t, label)
}

func (m *model) where(keep func(*Job) bool) []*Job {
	jobs := slices.DeleteFunc(slices.Collect(m.view().Jobs()), func(j *Job) bool { return !keep(j) })
	slices.SortFunc(jobs, startOrder)
	return jobs
}

// step commits a batch, and checks each job that it started against the lanes as they were.
func (m *model) step(t *rapid.T, replica string, decide func(*Tx)) {
	for _, e := range m.on(replica, decide) {
		switch j := e.Job; e.Decision {
		case JobDone, JobFailed:
			require.NotContains(t, m.ended, j.ID, "a job ended twice")
			require.Nil(t, j.Request)
			m.ended[j.ID] = j.State
			if j.Claims {
				delete(m.given, j.VMID)
			}
		case JobStarted:
			require.NotContains(t, m.ended, j.ID, "an ended job started")
			require.True(t, j.TaskID != "" || j.Holder == replica, "started where nobody can answer its client")
			m.requireRoom(t, j)
		}
	}
}

func (m *model) requireRoom(t *rapid.T, started *Job) {
	for _, lane := range started.Lanes {
		on := m.where(func(j *Job) bool {
			return (j.State == Sending || j.State == Running) && j.Blind.IsZero() && slices.Contains(j.Lanes, lane)
		})
		turns := slices.DeleteFunc(slices.Clone(on), func(j *Job) bool { return j.Turn.IsZero() || m.now.Sub(j.Turn) >= m.policy.Turn })
		long := slices.DeleteFunc(slices.Clone(on), func(j *Job) bool { return j.Class == Short })
		if lane.Guest != 0 {
			require.Len(t, on, 1, "a source is cloned twice at once")
			continue
		}
		require.LessOrEqual(t, len(turns), m.view().Width(lane), "lane %s is over its width", lane)
		if started.Class != Short {
			require.LessOrEqual(t, len(long), m.view().Cap(lane), "lane %s is over its cap", lane)
		}
	}
}

func (m *model) give(t *rapid.T, vmid int, caller string) {
	last, known := m.given[vmid]
	require.False(t, known && last.caller != caller && m.now.Sub(last.at) < m.policy.CheckFor, "%d has two holders", vmid)
	require.False(t, m.guests[vmid], "%d is a guest's", vmid)
	m.given[vmid] = grant{caller, m.now}
}

func (m *model) claimants(vmid int) int {
	return len(m.where(func(j *Job) bool { return j.Claims && j.VMID == vmid && !j.Finished() }))
}

func (m *model) ask(t *rapid.T) {
	caller, vmid, got := pick(t, "caller", someCallers), rapid.IntRange(99, 107).Draw(t, "vmid"), 0
	m.step(t, pick(t, "replica", someReplicas), func(tx *Tx) {
		if vmid == 99 {
			got, _ = tx.Offer(Search{Asker: m.asker(caller, ""), Bounds: Span{100, 107}, Next: 100, Guests: m.guests})
		} else if !m.guests[vmid] && tx.Check(vmid, m.asker(caller, "curl"), true) == Free {
			got = vmid
		}
	})
	if got != 0 {
		require.Zero(t, m.claimants(got), "%d is claimed", got)
		m.give(t, got, caller)
	}
}

func (m *model) submit(t *rapid.T) {
	lanes := rapid.SliceOfNDistinct(rapid.SampledFrom(someLanes), 1, 2, Lane.String).Draw(t, "lanes")
	j := m.job(pick(t, "caller", someCallers), rapid.IntRange(100, 107).Draw(t, "vmid"), lanes...)
	switch j.Retries, j.Login = rapid.Bool().Draw(t, "retries"), j.Caller; pick(t, "kind", []string{"clone", "clone", "destroy", "move"}) {
	case "clone":
		j.Claims = true
	case "destroy":
		if claim := m.view().Claim(j.VMID); !m.guests[j.VMID] && (claim == nil || claim.Caller != j.Caller) {
			t.Skip("Proxmox would refuse")
		}
		j.Destroys, j.Class = true, Short
	}
	var admitted *Job
	m.step(t, pick(t, "replica", someReplicas), func(tx *Tx) {
		admitted, _ = tx.Admit(Application{Job: j, Exists: m.guests[j.VMID], Asked: m.now})
	})
	if admitted != nil {
		m.all = append(m.all, admitted.ID)
		if j.Claims {
			require.Equal(t, 1, m.claimants(j.VMID))
			m.give(t, j.VMID, j.Caller)
		}
	}
}

func (m *model) answer(t *rapid.T) {
	j := pick(t, "held", m.where(func(j *Job) bool { return j.Holder != "" }))
	promise := rapid.Bool().Draw(t, "promise")
	m.step(t, j.Holder, func(tx *Tx) {
		if promise {
			tx.Issue(j.ID)
		}
		tx.Part(j.ID, promise)
	})
}

func (m *model) advance(t *rapid.T) {
	j := pick(t, "started", m.where(func(j *Job) bool { return j.Owner != "" }))
	switch next := pick(t, "next", []string{"begin", "copy", "blind", "end", "end"}); {
	case next == "end":
		m.conclude(t, j, pick(t, "result", someResults))
	case next == "blind":
		m.step(t, j.Owner, func(tx *Tx) { tx.LostSight(j.Run(), j.Epoch%2 == 0) })
	case j.State == Sending:
		m.step(t, j.Owner, func(tx *Tx) { tx.Begun(j.Run(), fmt.Sprint("task-", j.ID, "-", j.Epoch)) })
	case j.Blind.IsZero():
		m.step(t, j.Owner, func(tx *Tx) { tx.Saw(j.Run(), Sight{Copying: true, Disks: 1}) })
	}
}

func (m *model) conclude(t *rapid.T, j *Job, result Result) {
	m.step(t, j.Owner, func(tx *Tx) { tx.Conclude(j.Run(), Outcome{Result: result}) })
	if result == Succeeded && (j.Claims || j.Destroys) {
		m.guests[j.VMID] = j.Claims
	}
}

func (m *model) wait(t *rapid.T, d time.Duration, replica string) {
	m.now = m.now.Add(d)
	m.step(t, replica, func(tx *Tx) {
		tx.Reap(false)
		tx.Upkeep()
	})
}

// finish leaves one replica and a working Proxmox. Every job must then end.
func (m *model) finish(t *rapid.T) {
	for rounds := 0; m.view().Unfinished() > 0; rounds++ {
		require.Less(t, rounds, 200, "jobs are stuck: %+v", m.where(func(j *Job) bool { return !j.Finished() }))
		m.wait(t, time.Duration(rounds+1)*10*time.Second, "a")
		for _, j := range m.where(func(j *Job) bool { return j.Owner == "a" }) {
			m.conclude(t, j, Succeeded)
		}
	}
	for _, id := range m.all {
		require.Contains(t, m.ended, id)
	}
	require.Empty(t, m.view().Loads())

	m.step(t, "a", (*Tx).HandOver)
	m.wait(t, 48*time.Hour, "a")
	s := m.state
	require.Zero(t, len(s.jobs)+len(s.byTask)+len(s.byGuest)+len(s.bySource)+len(s.checked)+len(s.queues)+len(s.started)+len(s.engaged)+len(s.holds)+len(s.reserved)+len(s.unanswered)+s.bytes,
		"something outlives its record")
}

func TestNoIDHasTwoHoldersNoLaneOverflowsAndEveryJobEnds(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		require.NoError(t, flag.Set("rapid.seed", "1"))
		require.NoError(t, flag.Set("rapid.checks", "500"))
		require.NoError(t, flag.Set("rapid.steps", "80"))
		require.NoError(t, flag.Set("rapid.nofailfile", "true"))
	}
	rapid.Check(t, func(t *rapid.T) {
		m := &model{world: newWorld(), guests: map[int]bool{}, given: map[int]grant{}, ended: map[string]JobState{}}
		m.policy.Copies = map[string]int{"b": 2}
		t.Repeat(map[string]func(*rapid.T){
			"ask": m.ask, "submit": m.submit, "submit more": m.submit, "answer": m.answer, "advance": m.advance, "advance more": m.advance,
			"cancel": func(t *rapid.T) {
				j := pick(t, "job", m.where(func(j *Job) bool { return !j.Finished() }))
				m.step(t, "b", func(tx *Tx) { tx.Cancel(j.ID, "") })
			},
			"wait": func(t *rapid.T) {
				m.wait(t, pick(t, "time", []time.Duration{300 * time.Millisecond, time.Second, 5 * time.Second, 20 * time.Second, 2 * time.Minute}), pick(t, "replica", someReplicas))
			},
		})
		m.finish(t)
	})
}
