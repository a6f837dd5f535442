package rawtcp

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// conn takes one Read and one Write at a time, which is all that TLS makes.
type conn struct {
	net.Conn
	raw     syscall.RawConn
	in, out transfer
}

// transfer is the state of a Read or a Write. It is kept in the connection, so that they allocate nothing.
type transfer struct {
	bytes []byte
	done  int
	errno syscall.Errno
	// step returns false to be called again once the socket is ready.
	step func(fd uintptr) bool
}

func newConn(tcp *net.TCPConn) net.Conn {
	c := &conn{Conn: tcp}
	c.raw, _ = tcp.SyscallConn() // It fails only for a nil connection.
	c.in.step = func(fd uintptr) bool { return c.in.call(syscall.SYS_READ, fd) }
	c.out.step = func(fd uintptr) bool {
		for c.out.done < len(c.out.bytes) && c.out.errno == 0 {
			if !c.out.call(syscall.SYS_WRITE, fd) {
				return false
			}
		}
		return true
	}
	return c
}

// call makes one system call, and returns false if the socket is not ready.
func (t *transfer) call(number, fd uintptr) bool {
	rest := t.bytes[t.done:]
	n, _, errno := syscall.RawSyscall(number, fd, uintptr(unsafe.Pointer(unsafe.SliceData(rest))), uintptr(len(rest)))
	switch errno {
	case 0:
		t.done += int(n)
	case syscall.EINTR:
		return t.call(number, fd)
	case syscall.EAGAIN:
		return false
	default:
		t.errno = errno
	}
	return true
}

func (c *conn) Read(p []byte) (int, error) {
	c.in.bytes, c.in.done, c.in.errno = p, 0, 0
	n, err := c.result("read", &c.in, c.raw.Read(c.in.step))
	if n == 0 && err == nil && len(p) > 0 {
		return 0, io.EOF
	}
	return n, err
}

func (c *conn) Write(p []byte) (int, error) {
	c.out.bytes, c.out.done, c.out.errno = p, 0, 0
	return c.result("write", &c.out, c.raw.Write(c.out.step))
}

// result words an error as package net does, since net/http goes by that.
func (c *conn) result(op string, t *transfer, err error) (int, error) {
	t.bytes = nil
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		failed.Op = op
	} else if t.errno != 0 {
		err = &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: os.NewSyscallError(op, t.errno)}
	}
	return t.done, err
}
