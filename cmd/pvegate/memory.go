package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/pvegate/pvegate/internal/contain"
)

const (
	// memoryGoal makes the collector work harder under a flood. It is no cap.
	memoryGoal = 112 << 20
	// Go lets a heap double between collections. A large one may only grow by
	// mostGarbage, or by leastGrowth percent if that is more. A small heap still
	// doubles, as collecting it more often would slow every request.
	mostGarbage, leastGrowth = 10 << 20, 45
)

// limitGarbage sets how far the heap may grow, now and after each collection.
func limitGarbage() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(growthOf(live[0].Value.Uint64()))
	runtime.AddCleanup(new(*byte), func(struct{}) { contain.Each(limitGarbage) }, struct{}{})
}

// growthOf returns the percentage by which a heap of this many live bytes may grow.
func growthOf(live uint64) int {
	return max(int(100*mostGarbage/max(live, mostGarbage)), leastGrowth)
}
