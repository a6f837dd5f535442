package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// calls compares ten and forty of each call that takes a storage's lock with the best direct run.
func (l *lab) calls(ctx context.Context) ([]line, error) {
	var scenes []scene
	for _, kind := range callKinds() {
		for _, n := range []int{10, 40} {
			if !kind.locks || !strings.Contains(kind.name, l.only) {
				continue
			}
			scenes = append(scenes, scene{time.Duration(len(scenes)) * 6 * time.Second, func() (line, error) {
				r, err := l.race(ctx, kind.work(n), slices.Compact([]int{2, 5, 10, max(n/2, 10), n})...)
				return r.line(fmt.Sprint(n, " ", kind.name), 1.1), err
			}})
		}
	}
	return play(ctx, scenes)
}

// line judges the race by its best direct run.
func (r race) line(work string, most float64) line {
	return line{
		work: work, pvegate: r.gated.String(), beside: r.controls(), ratio: fmt.Sprintf("%.2fx best direct", r.toBest()),
		target: fmt.Sprintf("no failure, no disk left; at most %gx", most), met: r.gated.whole() && r.toBest() <= most,
	}
}

const (
	// sweepLimit is the ratio to direct over which the sweep prints a call.
	sweepLimit = 1.2
	// unnoticed is a delay that no client could tell, as the quickest of them polls a task five times a second.
	unnoticed = 100 * time.Millisecond
)

// sweep runs every call that pvegate governs, alone and twenty at once, and prints those that are slower than direct.
// Where a direct call fails, the batch is no yardstick, unless more fail through pvegate.
func (l *lab) sweep(ctx context.Context) ([]line, error) {
	var works []work
	var names []string
	for _, kind := range callKinds() {
		for _, n := range []int{1, 20} {
			if w := kind.work(n); strings.Contains(kind.name, l.only) && (n == 1 || kind.name != "SDN locks") { // The first would keep that lock.
				w.timings.Daemon, w.timings.Backup = 10*time.Millisecond, 500*time.Millisecond
				works, names = append(works, w), append(names, fmt.Sprint(n, " ", kind.name))
			}
		}
	}
	races := make([]race, len(works))
	err := together(len(works), 6, func(i int) (err error) {
		if races[i], err = l.race(ctx, works[i], works[i].n); err != nil {
			return fmt.Errorf("%s: %w", names[i], err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	var lines []line
	for i, r := range races {
		gated, direct := r.gated, r.direct[0]
		if gated.failed > direct.failed || gated.orphans > direct.orphans || (direct.whole() && r.toBest() > sweepLimit) {
			lines = append(lines, line{
				work: names[i], pvegate: gated.precisely(), beside: "direct " + direct.precisely(), ratio: fmt.Sprintf("%.2fx", r.toBest()),
				target: fmt.Sprintf("at most %gx, or %s more", sweepLimit, unnoticed), met: gated.whole() && gated.took-direct.took <= unnoticed,
			})
		}
	}
	slices.SortFunc(lines, func(a, b line) int { return strings.Compare(a.work, b.work) })
	return append(lines, line{work: "every governed call, alone and 20 at once", pvegate: fmt.Sprintf("%d of %d runs over %gx", len(lines), len(races), sweepLimit)}), nil
}
