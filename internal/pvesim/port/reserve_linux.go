package port

import (
	"errors"
	"net"
	"os"
	"strconv"
	"syscall"
)

// Reserve returns a free address on 127.0.0.1. Until release, Linux gives its port to nobody
// who asks for just any port. A server can still listen there by naming it, if it sets
// SO_REUSEADDR as Go and Redis do. While none listens, connections are refused.
func Reserve() (addr string, release func(), err error) {
	// All this takes is a socket that is bound and never listens.
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return "", nil, os.NewSyscallError("socket", err)
	}
	socket := os.NewFile(uintptr(fd), "reserved port")
	release = func() { _ = socket.Close() }
	reuseErr := syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	bindErr := syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	bound, err := syscall.Getsockname(fd)
	if err := errors.Join(reuseErr, bindErr, err); err != nil {
		release()
		return "", nil, err
	}
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(bound.(*syscall.SockaddrInet4).Port)), release, nil
}
