//go:build !race

package rawtcp

import "net"

// Wrap returns the connection for TLS to use in place of tcp.
func Wrap(tcp *net.TCPConn) net.Conn { return newConn(tcp) }
