package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
)

// This file says what a drain or a stop is waiting for.

const (
	mostCallersNamed = 3
	// waitsRoundedTo keeps the words the same for a while, since each change of them is printed.
	waitsRoundedTo = 10 * time.Second
)

func drainOf(v core.View, viewer Viewer) *Drain {
	work := v.Outstanding()
	d := &Drain{Jobs: len(work.Jobs), Results: len(work.Results)}
	d.Safe = d.Jobs+d.Results == 0 && !v.Repairing()
	d.WaitsFor = cmp.Or(waitsFor(work, viewer), "the store")
	if len(work.Unread) > 0 {
		d.Unless = fmt.Sprintf("a client of %s is only paused. Nobody has come for %s, which only pvegate can give, so let such a client run first",
			callersOf(work.Unread, viewer), Plural(len(work.Unread), "result"))
	}
	return d
}

func stoppingOf(v core.View, viewer Viewer, by time.Time) *Stopping {
	work := v.Outstanding()
	work.Jobs = slices.DeleteFunc(work.Jobs, (*job.Job).StaysParked)
	if !viewer.Audit {
		return &Stopping{By: by, WaitsFor: "its jobs and its clients to finish"}
	}
	return &Stopping{By: by, WaitsFor: cmp.Or(waitsFor(work, viewer), "its clients to go quiet")}
}

func waitsFor(work core.Work, viewer Viewer) string {
	var waits []string
	if len(work.Jobs) > 0 {
		waits = append(waits, fmt.Sprintf("%s of %s to finish", Plural(len(work.Jobs), "job"), callersOf(work.Jobs, viewer)))
	}
	if len(work.Results) > 0 {
		left := (work.ResultsFor + waitsRoundedTo - 1).Truncate(waitsRoundedTo)
		waits = append(waits, fmt.Sprintf("%s to read %s (up to %s more)", callersOf(work.Results, viewer), Plural(len(work.Results), "result"), left))
	}
	return strings.Join(waits, ", and for ")
}

func callersOf(jobs []*job.Job, viewer Viewer) string {
	var names []string
	for _, j := range jobs {
		if viewer.Sees(j.Asked.Caller) {
			names = append(names, j.Asked.Caller)
		} else {
			names = append(names, "other callers")
		}
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if more := len(names) - mostCallersNamed; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:mostCallersNamed], ", "), more)
	}
	return strings.Join(names, " and ")
}

// Text says what a drain still waits for.
func (d Drain) Text() string {
	switch {
	case !d.Safe:
		return "Waiting for " + cmp.Or(d.WaitsFor, "its work to end") + "."
	case d.Unless != "":
		return "Drained: it is safe to remove pvegate, unless " + d.Unless + "."
	}
	return "Drained: it is safe to remove pvegate."
}
