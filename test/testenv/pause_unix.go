//go:build unix

package testenv

import (
	"syscall"

	"github.com/stretchr/testify/require"
)

// Pause freezes the server: it takes connections and answers nothing.
func (s *RedisServer) Pause() {
	s.t.Helper()
	require.NoError(s.t, s.process.Signal(syscall.SIGSTOP))
}

// Resume undoes Pause.
func (s *RedisServer) Resume() {
	s.t.Helper()
	require.NoError(s.t, s.process.Signal(syscall.SIGCONT))
}

// PausePrimary is KillPrimary for a primary that hangs.
func (g *SentinelGroup) PausePrimary() *RedisServer {
	g.t.Helper()
	return g.losePrimary((*RedisServer).Pause)
}
