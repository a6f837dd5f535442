package differential

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func (tr *trial) breaks(r rule) bool {
	return slices.ContainsFunc(tr.faults, func(f fault) bool { return f.rule == r })
}

// shrink drops steps, and the manners of calls, for as long as the script still shows the first of its faults.
func shrink(t *testing.T, failed *trial, with setup) *trial {
	best, first := failed, failed.faults[0]
	with.patience, with.giveUp = with.patience/4, with.giveUp/10
	shows := func(tr *trial) bool {
		return slices.ContainsFunc(tr.faults, func(f fault) bool { return f.rule == first.rule && f.about == first.about })
	}
	keep := func(s script) {
		// A script that has lost its hold may still fail by a race. It is of less use, so it must fail three times running.
		tr := try(t, s, with)
		if shows(tr) && shows(try(t, s, with)) && shows(try(t, s, with)) {
			best = tr
		}
	}
	for size := 8; size > 0; {
		before := len(best.script)
		for end := before; end > 0; end -= size {
			keep(slices.Delete(slices.Clone(best.script), max(end-size, 0), end))
		}
		if size > 1 || len(best.script) == before {
			size /= 2
		}
	}
	for i, s := range best.script {
		if s.manner != "" {
			plainer := slices.Clone(best.script)
			plainer[i].manner = ""
			keep(plainer)
		}
	}
	return best
}

func (c *call) outcome() string {
	switch {
	case c.abandoned:
		return "no answer"
	case c.err != nil:
		return c.err.Error()
	}
	return "OK"
}

// String lists the faults and the script. All but the script is comment, so the whole can be replayed.
func (tr *trial) String() string {
	var text strings.Builder
	for _, f := range tr.faults {
		fmt.Fprintf(&text, "# broken: %s\n#   %s: %s\n", f.rule, f.about, f.detail)
	}
	for line, s := range tr.script {
		fmt.Fprintln(&text, s)
		if i := slices.IndexFunc(tr.gated.calls, func(c *call) bool { return c.line == line }); i >= 0 {
			c := tr.gated.calls[i]
			fmt.Fprintf(&text, "    # direct: %s | pvegate: %s (sent %d×)\n", tr.direct.calls[i].outcome(), c.outcome(), len(c.writes))
		}
	}
	return text.String()
}
