// Package proxy is pvegate's face to clients. It passes most calls through, and
// puts those in the route table to the rules. Start reading at routes.go.
package proxy

import (
	"errors"
	"net/http"
	"net/http/httputil"
	"time"

	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve/access"
	"github.com/pvegate/pvegate/internal/store"
)

// Options are the parts that a proxy works with.
type Options struct {
	Ledger     *store.Ledger
	Dispatcher *engine.Dispatcher
	// Access is the way to Proxmox for anything sent on a client's behalf.
	Access *access.Access
	// LocalNode names the node that "localhost" reaches, or returns "".
	LocalNode func() string
	// IDs is the overall range, and Callers the settings by user or token.
	IDs     core.Range
	Callers map[string]core.Override
	Log     zerolog.Logger
	// Observe, if set, hears of every answer. It must be quick.
	Observe func(Observation)
}

// Proxy is an http.Handler. It needs the listener package's server to keep
// Proxmox's reason phrases.
type Proxy struct {
	Options
	forwarder *httputil.ReverseProxy
	facts     facts
	// taskTypes are those that a job's task can have.
	taskTypes map[string]bool
}

// errPass is a handler's word that Proxmox should answer the call as it came.
var errPass = errors.New("pass through")

// New returns a proxy.
func New(o Options) *Proxy {
	p := &Proxy{Options: o, taskTypes: map[string]bool{"qmrestore": true, "vzrestore": true, "hamigrate": true}}
	for _, route := range jobRoutes {
		p.taskTypes[route.job.task] = true
	}
	p.forwarder = p.newForwarder()
	return p
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{Proxy: p, w: w, r: r, arrived: time.Now()}
	reply, err := x.handle()
	switch {
	case errors.Is(err, errPass):
		x.forward()
	case err != nil:
		x.write(x.failure(err))
	default:
		x.write(reply)
	}
}
