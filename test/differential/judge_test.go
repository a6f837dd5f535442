package differential

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pvegate/pvegate/internal/pvesim"
)

// rule is something that must hold of every run through pvegate.
type rule string

const (
	neverWorse     rule = "what succeeds directly succeeds through pvegate"
	reachesItsNode rule = "a clone that its caller could bring to its node by hand gets there"
	sameMeaning    rule = "what Proxmox would refuse does not succeed by waiting"
	sameEnd        rule = "the end state is that of the successful calls, run in turn"
	refusedIsVoid  rule = "a call runs once, and not at all if it was refused"
	overIsOver     rule = "a read does not send a call that is over"
	stopInTime     rule = "a stop is never late"
	comesToAnEnd   rule = "every call ends"
)

type fault struct {
	rule rule
	// about is a call, a guest or a file.
	about, detail string
}

// trial is a script, played both ways and judged.
type trial struct {
	script        script
	direct, gated history
	faults        []fault
}

func (tr *trial) blame(r rule, about, format string, args ...any) {
	tr.faults = append(tr.faults, fault{r, about, fmt.Sprintf(format, args...)})
}

// try runs in a subtest only so that its clusters end with it.
func try(t *testing.T, s script, with setup) *trial {
	tr := &trial{script: s}
	t.Run("", func(t *testing.T) {
		tr.direct, tr.gated = direct(t, s).play(s), throughPvegate(t, s, with).play(s)
		if tr.gated.stuck != "" {
			tr.blame(comesToAnEnd, "the script", "gave up waiting for %s", tr.gated.stuck)
			return
		}
		tr.judgeWrites()
		tr.judgeOutcomes(t)
	})
	return tr
}

// successes counts the times that Proxmox carried a call out. Of a clone's further steps only the undo counts, and against it.
func (c *call) successes() (n int) {
	for _, w := range c.writes {
		switch {
		case w.Error != "":
		case !c.isFurtherStep(w):
			n++
		case w.Method == http.MethodDelete:
			n--
		}
	}
	return n
}

// failed reports whether the client was told of a failure.
func (c *call) failed() bool { return c.err != nil && !c.abandoned }

func (c *call) says(text string) bool { return c.failed() && strings.Contains(c.err.Error(), text) }

// began and over are when Proxmox last took a call up, and was done with it. The call must have reached it.
func (c *call) began() time.Time {
	own := slices.DeleteFunc(slices.Clone(c.writes), c.isFurtherStep)
	return own[len(own)-1].Began
}

func (c *call) over() time.Time { return c.writes[len(c.writes)-1].Ended }

func (c *call) isFurtherStep(w pvesim.Write) bool { return c.isClone() && w.NewID == 0 }

// judgeWrites checks what reached Proxmox, and when.
func (tr *trial) judgeWrites() {
	for _, c := range tr.gated.calls {
		if n := c.successes(); n > 1 || n == 1 && c.failed() {
			tr.blame(refusedIsVoid, c.request(), "Proxmox carried it out %d times, and its client got: %s", n, c.outcome())
		}
		if slices.ContainsFunc(c.writes, func(w pvesim.Write) bool { return w.Began.After(c.restedAt) }) {
			tr.blame(overIsOver, c.request(), "it was sent after pvegate and Proxmox had both been idle")
		}
		if c.late && len(c.writes) > 0 {
			tr.blame(stopInTime, c.request(), "it waited, though nothing in Proxmox had its guest")
		}
	}
}

// judgeOutcomes compares the run with a third, in which the calls that took effect run one at a time in the order
// of their arrival. pvegate may let one call pass another, but only if that ends the same way.
func (tr *trial) judgeOutcomes(t *testing.T) {
	effective := slices.DeleteFunc(slices.Clone(tr.gated.calls), func(c *call) bool { return !tr.tookEffect(c) })
	model := direct(t, tr.script)
	inTurn := model.inTurn(effective)
	for i, c := range tr.gated.calls {
		directly := tr.direct.calls[i]
		// A call need not succeed if those ahead of it forbid that. Directly, one of them failed or lost a race to it.
		succeedsInTurn := func() bool {
			ahead := slices.DeleteFunc(slices.Clone(effective), func(other *call) bool { return other.line >= c.line })
			return direct(t, tr.script).inTurn(append(ahead, c))[c] == nil
		}
		switch {
		case c.err == nil && directly.failed() && inTurn[c] != nil && !tr.maySucceed(c, inTurn):
			tr.blame(sameMeaning, c.request(), "in its turn it gets: %v", inTurn[c])
		case c.failed() && directly.err == nil && !tr.mayFail(c) && succeedsInTurn():
			tr.blame(neverWorse, c.request(), "%v", c.err)
		case c.failed() && c.refusedForItsPlace(directly.err) && !tr.mayFail(c) && !tr.mayStay(c) && succeedsInTurn():
			tr.blame(reachesItsNode, c.request(), "%v", c.err)
		}
	}
	tr.judgeEnd(t, state(model.sim))
}

func (tr *trial) judgeEnd(t *testing.T, inTurn map[string][]string) {
	subjects := slices.AppendSeq(slices.Collect(maps.Keys(inTurn)), maps.Keys(tr.gated.state))
	slices.Sort(subjects)
	for _, subject := range slices.Compact(subjects) {
		want, got := inTurn[subject], tr.gated.state[subject]
		if !slices.Equal(want, got) && !tr.endedAsDirectly(subject) && !tr.keptAVolume(subject) && !tr.uploadsRaced(subject) && !tr.endedAsItRan(t, subject) {
			tr.blame(sameEnd, subject, "it has %q, and lacks %q", without(got, want), without(want, got))
		}
	}
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(line string) bool { return slices.Contains(some, line) })
}
