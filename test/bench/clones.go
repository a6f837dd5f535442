package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/pvesim"
)

var (
	healthy = pvesim.Storage{ID: "healthy", Type: "lvmthin", Allocate: 300 * time.Millisecond, Copy: 5 * time.Second}

	cloneStorages = []pvesim.Storage{
		healthy,
		{ID: "slow", Type: "lvmthin", Allocate: 3 * time.Second, Copy: 5 * time.Second},
		{ID: "contended", Type: "zfspool", Allocate: time.Second, Copy: 6 * time.Second, Saturates: 1, CopySlowdown: 1},
		{ID: "shared", Type: "rbd", Allocate: healthy.Allocate, Copy: healthy.Copy},
	}
)

// longest is about the most that a scene may take. Longer ones run with all their times halved, lock timeouts too.
const longest = 3 * time.Minute

// fullClones is n full clones of one disk, timed by clients that poll every 100 ms.
func fullClones(storage pvesim.Storage, n int) work {
	w := work{timings: pvesim.Real(), storage: storage, n: n, makesGuests: true, start: func(ctx context.Context, c *client, i int, _ string) (string, error) {
		return c.startClone(ctx, firstID+i, "")
	}}
	if limit(storage, n) > longest {
		w.timings, w.storage.Allocate, w.storage.Copy = w.timings.Scaled(0.5), storage.Allocate/2, storage.Copy/2
	}
	return w
}

func (w work) cloneName(storage string) string {
	if w.timings != pvesim.Real() {
		storage += ", times halved"
	}
	return fmt.Sprintf("%d clones, %s", w.n, storage)
}

// clones compares a batch with the storage's limit, and with direct runs whose IDs cannot collide.
func (l *lab) clones(ctx context.Context) ([]line, error) {
	var scenes []scene
	for s, storage := range cloneStorages {
		for _, n := range l.batches {
			w, after := fullClones(storage, n), time.Duration(s)*2*time.Second
			if limit(storage, n) < longest/2 {
				after = 45*time.Second + time.Duration(len(scenes))*7*time.Second
			}
			scenes = append(scenes, scene{after, func() (line, error) {
				r, err := l.race(ctx, w, 1, 2, 3, 5, 10)
				return cloneLine(w, r), err
			}})
		}
	}
	return play(ctx, scenes)
}

// unreported clones onto a storage never seen before, whose copies log no progress and do not slow each other.
func (l *lab) unreported(ctx context.Context) ([]line, error) {
	storage := healthy
	storage.NoProgress = true
	w := fullClones(storage, 10)
	r, err := l.race(ctx, w, w.n)
	least := limit(storage, w.n)
	toLimit := r.gated.took.Seconds() / least.Seconds()
	return []line{{
		work: w.cloneName("copies that log only 0% and 100%"), pvegate: r.gated.String(), beside: fmt.Sprintf("%s; limit %s", r.controls(), seconds(least)),
		ratio: fmt.Sprintf("%.2fx limit", toLimit), target: "no failure; at most 1.1x", met: r.gated.whole() && toLimit <= 1.1,
	}}, err
}

// limit is the least time that n clones can take: every allocation in turn and
// then the last copy, or the first allocation and then all the data.
func limit(storage pvesim.Storage, n int) time.Duration {
	least := time.Duration(n)*storage.Allocate + storage.Copy
	if storage.Saturates > 0 {
		return max(least, storage.Allocate+time.Duration(n)*storage.Copy/time.Duration(storage.Saturates))
	}
	return least
}

func cloneLine(w work, r race) line {
	least := limit(w.storage, w.n)
	toLimit := r.gated.took.Seconds() / least.Seconds()
	return line{
		work: w.cloneName(w.storage.ID + " storage"), pvegate: r.gated.String(),
		beside: fmt.Sprintf("%s; limit %s", r.controls(), seconds(least)),
		ratio:  fmt.Sprintf("%.2fx best direct, %.2fx limit", r.toBest(), toLimit),
		target: "no failure; at most 1.05x and 1.15x", met: r.gated.failed == 0 && r.toBest() <= 1.05 && toLimit <= 1.15,
	}
}

// knee measures how soon VMs are ready on a healthy storage that only so many copies fill. A cold pvegate
// runs beside one that has seen a batch of 12, and one whose cap is pinned too high to matter.
func (l *lab) knee(ctx context.Context) ([]line, error) {
	var scenes []scene
	for _, n := range slices.Backward(l.batches) {
		for _, saturates := range []int{1, 4, 0} {
			storage := healthy
			storage.Saturates = saturates
			cold := fullClones(storage, n)
			warm := cold
			warm.warmUp = 12
			after := time.Second + time.Duration(len(scenes))*9*time.Second
			scenes = append(scenes, scene{after, func() (line, error) {
				var runs [3]batch
				err := together(len(runs), len(runs), func(i int) (err error) {
					runs[i], err = l.run(ctx, []work{cold, warm, cold}[i], n, true, []string{"", "", "copies:\n  healthy: 64\n"}[i])
					return err
				})
				return kneeLine(cold, runs[0], runs[1], runs[2]), err
			}})
		}
	}
	return play(ctx, scenes)
}

// meanLimit is the least mean time until a clone is ready: each copies at full speed, as soon as it is allocated and there is room.
func meanLimit(storage pvesim.Storage, n int) (mean time.Duration) {
	ends := make([]time.Duration, n)
	for i := range ends {
		begins := time.Duration(i+1) * storage.Allocate
		if storage.Saturates > 0 && i >= storage.Saturates {
			begins = max(begins, ends[i-storage.Saturates])
		}
		ends[i] = begins + storage.Copy
		mean += ends[i] / time.Duration(n)
	}
	return mean
}

func kneeLine(w work, cold, warm, uncapped batch) line {
	storage := "storage that no copies saturate"
	if w.storage.Saturates > 0 {
		storage = fmt.Sprintf("storage that saturates at %d", w.storage.Saturates)
	}
	leastMean, leastLast := meanLimit(w.storage, w.n), limit(w.storage, w.n)
	mean := func(b batch) float64 { return b.mean.Seconds() / leastMean.Seconds() }
	last := max(cold.took, warm.took).Seconds() / leastLast.Seconds()
	return line{
		work:    "mean time to ready, " + w.cloneName(storage),
		pvegate: fmt.Sprintf("cold %s, warm %s; the last after %s and %s", seconds(cold.mean), seconds(warm.mean), cold, warm),
		beside:  fmt.Sprintf("with no cap %s (%.2fx); limit %s, and %s for the last", seconds(uncapped.mean), mean(uncapped), seconds(leastMean), seconds(leastLast)),
		ratio:   fmt.Sprintf("cold %.2fx, warm %.2fx, the last %.2fx", mean(cold), mean(warm), last),
		target:  "at most 1.15x, 1.15x and 1.1x", met: cold.whole() && warm.whole() && max(mean(cold), mean(warm)) <= 1.15 && last <= 1.1,
	}
}

// ownPolls counts pvegate's reads of logs and statuses from a cold start, on local and on shared
// storage. Clients' polls are answered from the job. What they cost in time shows beside the limit.
func (l *lab) ownPolls(ctx context.Context) ([]line, error) {
	var scenes []scene
	for i, storage := range []pvesim.Storage{cloneStorages[1], {ID: "slow-shared", Type: "rbd", Allocate: 3 * time.Second, Copy: healthy.Copy}} {
		scenes = append(scenes, scene{time.Duration(3+2*i) * time.Second, func() (line, error) {
			w := fullClones(storage, 20)
			b, err := l.run(ctx, w, w.n, true, "")
			least := limit(storage, w.n)
			return line{
				work: "pvegate's own polls, " + w.cloneName(storage.ID+" storage"), pvegate: fmt.Sprintf("%d a job; done in %s", b.polls/w.n, b),
				beside: "limit " + seconds(least), ratio: millis((b.took-least)/time.Duration(w.n)) + " lost a job",
				target: "at most 40", met: b.failed == 0 && b.polls <= 40*w.n,
			}, err
		}})
	}
	return play(ctx, scenes)
}
