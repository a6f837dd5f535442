package core

import (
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

// RangeOf returns the IDs that a caller may be offered.
func (p *Policy) RangeOf(caller string) Range { return p.TeamOf(caller).IDs.Within(p.IDs) }
