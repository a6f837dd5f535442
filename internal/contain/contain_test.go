package contain

import (
	"errors"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/testenv"
)

func TestAPanicIsLoggedWithItsPlaceButNotItsValue(t *testing.T) {
	var logged testenv.Log
	LogTo(zerolog.New(&logged))
	*lines = zerolog.BurstSampler{Burst: lines.Burst, Period: lines.Period}
	err := Run(func() { panic(errors.New("token=hunter2")) })
	require.EqualError(t, err, "panic with a *errors.errorString")
	require.Positive(t, logged.Count("contain_test.go"))
	require.Zero(t, logged.Count("hunter2"))
	require.ErrorContains(t, Run(func() { _ = []int{}[len(t.Name())] }), "index out of range")

	for range 100 {
		Each(func() { panic("again") })
	}
	require.Equal(t, int(lines.Burst), logged.Count("a fault in pvegate"))
}
