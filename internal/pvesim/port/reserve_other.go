//go:build !linux

package port

import "net"

// Reserve returns an address on 127.0.0.1 that was free a moment ago. Only Linux can keep it so.
func Reserve() (addr string, release func(), err error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	return l.Addr().String(), func() {}, l.Close()
}
