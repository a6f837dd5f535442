package core

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/pve"
)

// Team is what an operator has set for one user or token, or for several together.
// A caller with no entry has the zero Team.
type Team struct {
	// Name is that of the entry in the config file.
	Name string
	IDs  Range
	// Strict keeps the team's new guests within its range, and everyone else's out of it.
	Strict bool
	// Priority lets the team's jobs go before those of a team with a lower one.
	Priority int
	// MaxQueued and MaxRunning bound the team's limited jobs. Zero sets no bound.
	MaxQueued, MaxRunning int
	// Answer is "hold", "task", or empty to go by the client.
	Answer      string
	AnswerAfter time.Duration
}

// TeamOf returns a token's own entry, or else its user's.
func (p *Policy) TeamOf(caller string) Team {
	if team, ok := p.Callers[caller]; ok {
		return team
	}
	return p.Callers[pve.UserOf(caller)]
}

// Covers reports whether the name of a token, a user or a team takes in a caller. An entry that
// is named after a user does not count as a team, since the name does not suggest its other members.
func (p *Policy) Covers(name, caller string) bool {
	return pve.Owns(name, caller) || (!strings.Contains(name, "@") && p.TeamOf(caller).Name == name)
}

// RangeOf returns the IDs that a caller may be offered.
func (p *Policy) RangeOf(caller string) Range {
	own := p.TeamOf(caller)
	ids := own.IDs.Within(p.IDs)
	for _, other := range p.Callers {
		if other.Strict && other.Name != own.Name {
			ids.Exclude = append(ids.Exclude, other.IDs.Span)
		}
	}
	return ids
}

// othersRanges lists the ranges that a caller keeps out of while it can. One that encloses its own is not among them.
func (p *Policy) othersRanges(caller string) (spans []Span) {
	own := p.TeamOf(caller).IDs.Span
	for _, other := range p.Callers {
		span := other.IDs.Span
		if encloses := span.Has(own.From) && span.Has(own.To); span != (Span{}) && !encloses {
			spans = append(spans, span)
		}
	}
	return spans
}

// isAnothers reports whether an ID is in one of those ranges.
func (p *Policy) isAnothers(vmid int, caller string) bool {
	return slices.ContainsFunc(p.othersRanges(caller), func(s Span) bool { return s.Has(vmid) })
}

// strictRule names the rule that keeps a caller from making a guest with this ID, or returns "".
func (p *Policy) strictRule(vmid int, caller string) string {
	own := p.TeamOf(caller)
	if own.Strict && !own.IDs.Span.Has(vmid) {
		return "it is outside " + own.strictRange()
	}
	for _, other := range p.Callers {
		if other.Strict && other.Name != own.Name && other.IDs.Span.Has(vmid) {
			return "it is in " + other.strictRange()
		}
	}
	return ""
}

func (t Team) strictRange() string {
	return fmt.Sprintf("the strict range %s of %s", t.IDs.Span, t.Name)
}

// lock stands for the team's limit on running jobs. No job stores it, so a changed limit binds those already queued.
func (t Team) lock() Lock { return Lock{Kind: teamKind, Lane: Lane{Node: t.Name}} }

// limited reports whether a job counts against its team's limits. One that needs no storage, or
// returns no task, does not: it is short, and mostly follows up on work that has been accepted.
func (j *Job) limited() bool { return len(j.Lanes) > 0 && j.TurnWait == 0 }

// queuesOf names the queues with a team's limited jobs.
func (v View) queuesOf(team Team) (names []string) {
	for name, queue := range v.state.queues {
		if queue[0].limited() && v.Policy.TeamOf(queue[0].Caller).Name == team.Name {
			names = append(names, name)
		}
	}
	return names
}

// teamInTheWay returns the running jobs of j's team, if it may not have another.
func (v View) teamInTheWay(j *Job) (running []*Job) {
	team := v.Policy.TeamOf(j.Caller)
	if team.MaxRunning == 0 || !j.limited() {
		return nil
	}
	for caller, jobs := range v.state.startedOf {
		if v.Policy.TeamOf(caller).Name == team.Name {
			running = append(running, jobs...)
		}
	}
	if running = slices.DeleteFunc(running, func(o *Job) bool { return !o.limited() || !o.inSight() }); len(running) < team.MaxRunning {
		return nil
	}
	return running
}

// hasPlace reports whether j's team may queue another job. A removal that calls off a queued job always may.
func (v View) hasPlace(j *Job) bool {
	team, queued := v.Policy.TeamOf(j.Caller), 0
	if team.MaxQueued == 0 || !j.limited() || (j.Effect == Removes && v.Claim(j.VMID) != nil) {
		return true
	}
	for _, name := range v.queuesOf(team) {
		for _, other := range v.state.queues[name] {
			if !other.Parked {
				queued++
			}
		}
	}
	return queued < team.MaxQueued
}

// NoPlaceError means that a team's queue is full, and that the applicant has asked to wait for that to end.
type NoPlaceError struct{ job *Job }

func (NoPlaceError) Error() string { return "the team has no place in the queue" }

// Settled reports whether there is one now.
func (e NoPlaceError) Settled(v View) bool { return v.hasPlace(e.job) }
