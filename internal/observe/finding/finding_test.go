package finding

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/limits"
)

func TestFindingsAreBoundedReportedOnceAndLapse(t *testing.T) {
	state, policy, now := core.NewState(), limits.Default(), time.Unix(1e9, 0)
	tx := state.At(now, &policy).Begin("a")
	raise := func(caller string, n int) int {
		for i := range n {
			Raise(tx, Finding{Kind: GuestMissing, Subject: fmt.Sprint(caller, "-", i), Caller: caller}, time.Minute)
		}
		return len(slices.Collect(All(tx.View)))
	}
	require.Equal(t, 50, raise("noisy", 1000))
	require.Equal(t, 51, raise("quiet", 1), "one caller cannot crowd out another")
	require.Equal(t, 51, raise("quiet", 1))
	for i := range 10 {
		raise(fmt.Sprint("other", i), 50)
	}
	require.Equal(t, 300, raise("late", 1))
	require.Empty(t, slices.Collect(All(state.At(now.Add(time.Minute), &policy))))

	for _, change := range tx.Finish("1") {
		state.Put(change.Key, change.Record)
	}
	reports := state.At(now, &policy).Reports("a", time.Hour, nil)
	require.Len(t, reports, 1)
	require.Len(t, reports[0].Events, 300)
}
