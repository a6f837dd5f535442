package engine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// pollThrough follows one stage of a task, and returns the polls made and how late the last saw the end.
func pollThrough(length time.Duration, progressAt func(part float64) Stage) (polls int, late time.Duration) {
	var elapsed time.Duration
	for ; elapsed < length; polls++ {
		t := tail{stage: progressAt(float64(elapsed) / float64(length))}
		elapsed += t.pause(elapsed, 15*time.Second)
	}
	return polls, elapsed - length
}

func TestPollingIsPromptAndBacksOff(t *testing.T) {
	allocating := func(float64) Stage { return Stage{} }
	silent := func(float64) Stage { return Stage{Copying: true} }
	steady := func(part float64) Stage { return Stage{Copying: true, Percent: float64(int(100 * part))} }
	leaping := func(part float64) Stage { return Stage{Copying: true, Percent: 10 * part} }
	for name, c := range map[string]struct {
		progress     func(float64) Stage
		length, late time.Duration
		polls        int
	}{
		"a quick allocation":           {allocating, 300 * time.Millisecond, 25 * time.Millisecond, 12},
		"a slow allocation":            {allocating, 9 * time.Second, 100 * time.Millisecond, 130},
		"a restore":                    {allocating, 40 * time.Minute, 2 * time.Second, 1400},
		"a short copy with progress":   {steady, 5 * time.Second, 100 * time.Millisecond, 25},
		"a long copy with progress":    {steady, 10 * time.Minute, 2 * time.Second, 340},
		"a copy that leaps to its end": {leaping, 2 * time.Second, 500 * time.Millisecond, 20},
		"a short, silent copy":         {silent, 5 * time.Second, 200 * time.Millisecond, 32},
		"a long, silent copy":          {silent, 10 * time.Minute, 2 * time.Second, 370},
	} {
		polls, late := pollThrough(c.length, c.progress)
		require.LessOrEqual(t, polls, c.polls, name)
		require.LessOrEqual(t, late, c.late, name)
	}
}
