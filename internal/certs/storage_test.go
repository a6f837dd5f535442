package certs

import (
	"context"
	"io/fs"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestStorageBehavesLikeDirectories(t *testing.T) {
	ctx, s := t.Context(), newStorage(newShelf(), time.Second)
	for _, key := range []string{"a/b/1", "a/b/2", "a/c", "ab"} {
		require.NoError(t, s.Store(ctx, key, []byte(key)))
	}
	children, err := s.List(ctx, "a", false)
	require.NoError(t, err)
	require.Equal(t, []string{"a/b", "a/c"}, children)
	info, err := s.Stat(ctx, "a/b")
	require.NoError(t, err)
	require.False(t, info.IsTerminal)

	require.NoError(t, s.Delete(ctx, "a"))
	_, err = s.Load(ctx, "a/b/1")
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.False(t, s.Exists(ctx, "a"))
	require.True(t, s.Exists(ctx, "ab"))
}

func TestALockLastsAsLongAsItsHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shelf := newShelf()
		first, second, third := newLocker(shelf, time.Second), newLocker(shelf, time.Second), newLocker(shelf, time.Second)
		within := func(limit time.Duration) context.Context {
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			t.Cleanup(cancel)
			return ctx
		}
		alive, die := context.WithCancel(t.Context())
		require.NoError(t, first.Lock(alive, "order"))
		require.ErrorIs(t, second.Lock(within(10*lockLease), "order"), context.DeadlineExceeded)

		die()
		require.NoError(t, second.Lock(within(2*lockLease), "order"))
		require.NoError(t, first.Unlock(t.Context(), "order"))
		require.Error(t, third.Lock(within(5*time.Second), "order"), "a late unlock freed another's lock")

		require.NoError(t, second.Unlock(t.Context(), "order"))
		require.NoError(t, third.Lock(within(time.Second), "order"))
	})
}
