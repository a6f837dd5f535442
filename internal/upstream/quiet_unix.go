//go:build unix

package upstream

import (
	"errors"
	"syscall"
)

// quiet reports, without blocking, that the peer has neither closed the socket nor sent anything.
func (s *socket) quiet() bool {
	raw, err := s.SyscallConn()
	if err != nil {
		return false
	}
	var peekErr error
	err = raw.Control(func(fd uintptr) {
		_, _, peekErr = syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
	})
	return err == nil && errors.Is(peekErr, syscall.EAGAIN)
}
