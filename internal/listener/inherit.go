package listener

import (
	"errors"
	"net"

	"github.com/coreos/go-systemd/v22/activation"
)

// Inherit returns the socket that systemd has passed to this process, or nil if there is none.
func Inherit() (*net.TCPListener, error) {
	sockets, err := activation.Listeners()
	if err != nil || len(sockets) == 0 {
		return nil, err
	}
	if tcp, ok := sockets[0].(*net.TCPListener); ok && len(sockets) == 1 {
		return tcp, nil
	}
	return nil, errors.New("pvegate can inherit one TCP socket and nothing else: give its socket unit a single ListenStream with a port")
}
