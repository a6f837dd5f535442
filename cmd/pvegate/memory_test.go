package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyASmallHeapMayDouble(t *testing.T) {
	for live, percent := range map[uint64]int{0: 100, 4 << 20: 100, 20 << 20: 50, 1 << 30: leastGrowth} {
		require.Equal(t, percent, growthOf(live), "with %d bytes live", live)
	}
}
