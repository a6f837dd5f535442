package conformance

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/testenv"
)

// check is one row of the table.
type check struct {
	name string
	// run starts with an empty range, and says in a few words what it saw.
	run func(client) string
	// direct and through are regular expressions for all of those words. Where the result
	// depends on timing, direct allows each one that pvegate knows how to deal with.
	direct, through string
	needsOtherNode  bool
}

// alike is a check whose result pvegate must not change.
func alike(name, want string, run func(client) string) check {
	return check{name: name, run: run, direct: want, through: want}
}

func TestConformance(t *testing.T) {
	if given := givenVariables(); len(given) > 0 {
		table := runChecks(t, given)
		if !testing.Verbose() && !t.Failed() {
			testenv.Announce(table) // go test hides what a passing package prints.
		}
		return
	}
	t.Parallel()
	for name, old := range map[string]bool{"simulated 9": false, "simulated 8": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sim, given := simulate(t, pvesim.Config{Old: old})
			runChecks(t, given)
			requireUntouched(t, sim)
		})
	}
}

// runChecks prints the table, and returns it.
func runChecks(t *testing.T, given map[string]string) string {
	s, err := readSettings(given)
	require.NoError(t, err)
	ctx := untilInterrupted(t)
	g := startGuard(t, s)
	c, err := survey(newClient(ctx, cluster{settings: s}, g.url(), g.certificate.Roots))
	if err != nil {
		t.Fatalf("the test will not run, and has changed nothing: %v", err)
	}

	var table strings.Builder
	fmt.Fprintf(&table, "\n%s\n\n", c)
	rows := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	fmt.Fprintln(rows, "Check\tDirect\tThrough pvegate")
	r := run{ctx: ctx, cluster: c}
	for _, k := range append(facts(), promises()...) {
		if k.needsOtherNode && s.otherNode == "" {
			continue
		}
		t.Run(k.name, func(t *testing.T) {
			fmt.Fprintf(rows, "%s\t%s\t%s\n", k.name, r.side(t, k, false), r.side(t, k, true))
		})
	}
	require.NoError(t, rows.Flush())
	fmt.Println(table.String())
	assert.NoError(t, context.Cause(ctx), "the test was cut short")
	assert.False(t, r.dirty, "the clean-up failed, so look for guests and volumes in the range %s", s.ids)
	return table.String()
}

// untilInterrupted returns a context that ends at a signal, or in time to clean
// up before go test's -timeout. Later signals are ignored until the test ends.
func untilInterrupted(t *testing.T) context.Context {
	ctx, stop := signal.NotifyContext(t.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	t.Cleanup(stop)
	if deadline, ok := t.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, time.Until(deadline)*2/3, errors.New("only the time to clean up is left: raise -timeout"))
		t.Cleanup(cancel)
	}
	return ctx
}

// run is one pass over the checks.
type run struct {
	ctx     context.Context
	cluster cluster
	// dirty is set when a clean-up has failed. The range may not be empty then, so nothing more runs.
	dirty bool
}

// side runs a check directly or through pvegate, cleans up, and returns the table's cell.
func (r *run) side(t *testing.T, k check, through bool) string {
	name, want, cell := "direct", k.direct, "not run"
	if through {
		name, want = "through", k.through
	}
	if r.ctx.Err() != nil || r.dirty {
		return cell
	}
	t.Run(name, func(t *testing.T) {
		g, forCleanUp := startGuard(t, r.cluster.settings), startGuard(t, r.cluster.settings)
		t.Cleanup(func() { r.cleanUp(t, g, forCleanUp) })
		c := newClient(r.ctx, r.cluster, g.url(), g.certificate.Roots)
		if through {
			c = startPvegate(r.ctx, t, r.cluster, g)
		}
		cell = k.run(c)
		switch {
		case r.ctx.Err() != nil:
			cell = "cut short"
			fmt.Println("cleaning up; this waits for the tasks that are running")
		case !regexp.MustCompile("^(?:" + want + ")$").MatchString(cell):
			t.Errorf("saw:  %s\nwant: %s", cell, want)
			cell = "WRONG: " + cell
		}
	})
	return cell
}

func (r *run) cleanUp(t *testing.T, used, fresh *guard) {
	passed := used.close()
	assert.Empty(t, passed.refused, "the guard refused these calls")
	c := newClient(context.WithoutCancel(r.ctx), r.cluster, fresh.url(), fresh.certificate.Roots)
	r.dirty = !assert.NoError(t, c.cleanUp(passed))
}
