//go:build !linux || race

package rawtcp

import "net"

// Wrap returns tcp itself. Other systems have no stable raw calls, and the race
// detector learns from the usual ones that a read comes after its write.
func Wrap(tcp *net.TCPConn) net.Conn { return tcp }
