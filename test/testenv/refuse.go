package testenv

import (
	"net"

	"github.com/stretchr/testify/require"
)

// MakeReadOnly has the server answer reads and refuse writes until restore, as
// a primary does once it has been demoted.
func (s *RedisServer) MakeReadOnly() (restore func()) {
	s.t.Helper()
	// Its new primary never speaks, so it keeps its data.
	mute, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = mute.Close() })
	require.NoError(s.t, s.Do("replicaof", "127.0.0.1", mute.Addr().(*net.TCPAddr).Port).Err())
	return func() { require.NoError(s.t, s.Do("replicaof", "no", "one").Err()) }
}

// ExhaustMemory has the server refuse every write that needs memory, until restore.
func (s *RedisServer) ExhaustMemory() (restore func()) {
	s.t.Helper()
	require.NoError(s.t, s.Do("config", "set", "maxmemory", 1).Err())
	return func() { require.NoError(s.t, s.Do("config", "set", "maxmemory", 0).Err()) }
}
