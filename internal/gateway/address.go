package gateway

import (
	"net"
	"net/http"
)

// addressed tells Proxmox's log which client a request is for. It overwrites
// the header, so that no client can choose what is logged.
type addressed struct {
	next   http.RoundTripper
	header string
}

func (a addressed) RoundTrip(r *http.Request) (*http.Response, error) {
	if host, _, err := net.SplitHostPort(r.RemoteAddr); err == nil && a.header != "" {
		r.Header.Set(a.header, host) // Every request that comes here was made for this one trip.
	}
	return a.next.RoundTrip(r)
}
