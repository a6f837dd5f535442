package expiring

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func has(m *Map[int, int], key int) bool {
	_, ok := m.Get(key)
	return ok
}

func TestAnEntryExpiresThoughItIsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Map[int, int]
		m.Put(1, 1, time.Now().Add(time.Minute))
		time.Sleep(59 * time.Second)
		require.True(t, has(&m, 1))
		time.Sleep(2 * time.Second)
		require.False(t, has(&m, 1))

		m.Put(2, 2, time.Now().Add(time.Minute))
		require.EqualValues(t, 1, m.cache.Metrics().Evictions, "the expired entry is freed")
	})
}

// A privilege is trusted from when Proxmox was asked, so a slow answer can be too old when it comes.
func TestAnEntryWhoseTimeHasPassedIsNotKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, late := range []time.Duration{0, 1, 2, time.Hour} {
			var m Map[int, int]
			m.Put(1, 1, time.Now().Add(-late))
			time.Sleep(time.Microsecond)
			require.False(t, has(&m, 1), "%s late", late)
		}
	})
}

func TestAFullMapDropsTheEntryThatWasUsedLeastRecently(t *testing.T) {
	var m Map[int, int]
	until := time.Now().Add(time.Hour)
	for key := range capacity {
		m.Put(key, key, until)
	}
	require.True(t, has(&m, 0))
	m.Put(capacity, 0, until)
	require.Equal(t, capacity, m.cache.Len())
	require.True(t, has(&m, 0))
	require.False(t, has(&m, 1))
}

func TestDeleteFuncDropsEveryMatchAndNoOther(t *testing.T) {
	var m Map[int, int]
	for key := range 5 {
		m.Put(key, key, time.Now().Add(time.Hour))
	}
	m.DeleteFunc(func(key int) bool { return key%2 == 0 })
	require.ElementsMatch(t, []int{1, 3}, m.cache.Keys())
}
