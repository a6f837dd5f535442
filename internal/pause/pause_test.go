package pause

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestSleepEndsWithItsTimeOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()

		assert.True(t, Sleep(ctx, time.Second))
		assert.Equal(t, time.Second, time.Since(start))
		assert.False(t, Sleep(ctx, time.Hour))
		assert.Equal(t, time.Minute, time.Since(start))
		assert.False(t, Sleep(ctx, 0), "an ended context wins, so that a loop stops")
	})
}
