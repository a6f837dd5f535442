package limits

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

// OthersRanges lists the ranges that a caller keeps out of while it can. One that encloses its own is not among them.
func (p *Policy) OthersRanges(caller string) (spans []Span) {
	own := p.TeamOf(caller).IDs.Span
	for _, other := range p.Callers {
		span := other.IDs.Span
		if encloses := span.Has(own.From) && span.Has(own.To); span != (Span{}) && !encloses {
			spans = append(spans, span)
		}
	}
	return spans
}

// IsAnothers reports whether an ID is in one of those ranges.
func (p *Policy) IsAnothers(vmid int, caller string) bool {
	return slices.ContainsFunc(p.OthersRanges(caller), func(s Span) bool { return s.Has(vmid) })
}

// StrictRule names the rule that keeps a caller from making a guest with this ID, or returns "".
func (p *Policy) StrictRule(vmid int, caller string) string {
	own := p.TeamOf(caller)
	if own.Strict && !own.IDs.Span.Has(vmid) {
		return "it is outside " + own.StrictRange()
	}
	for _, other := range p.Callers {
		if other.Strict && other.Name != own.Name && other.IDs.Span.Has(vmid) {
			return "it is in " + other.StrictRange()
		}
	}
	return ""
}

func (t Team) StrictRange() string {
	return fmt.Sprintf("the strict range %s of %s", t.IDs.Span, t.Name)
}
