//go:build !unix

package upstream

// quiet cannot tell on this system, so every write gets a new connection.
func (s *socket) quiet() bool { return false }
