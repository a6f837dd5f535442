package store_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/internal/store/bolt"
)

func init() {
	store.NewBackend = func(t *testing.T) store.Backend {
		s, err := bolt.Open(filepath.Join(t.TempDir(), "db"), store.Retention{})
		require.NoError(t, err)
		t.Cleanup(func() { _ = s.Close() })
		return s
	}
}
