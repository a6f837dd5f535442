// Package proxy is the HTTP handler that clients talk to. It parses a request as Proxmox would, calls its route
// in package rules if it has one, and writes the answer or passes the request through. It does not know what any
// call means.
//
// This package is part of the pvegate program, and not a library: all that it
// exports is one constructor, which takes internal types.
package proxy

import (
	"net/http"
	"net/http/httputil"
	"time"

	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/observe"
	"github.com/pvegate/pvegate/internal/store"
)

type proxy struct {
	engine    *engine.Engine
	observer  *observe.Observer
	forwarder *httputil.ReverseProxy
	budget    *budget
}

// New returns the handler for clients' requests. It needs the listener package's
// server to keep Proxmox's reason phrases.
func New(e *engine.Engine, o *observe.Observer) http.Handler {
	p := &proxy{engine: e, observer: o, budget: newBudget()}
	p.forwarder = p.newForwarder()
	return p
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{proxy: p, w: w, r: r, Call: engine.Call{Engine: p.engine, Ctx: r.Context(), Arrived: time.Now(), Method: r.Method}}
	x.Queued = x.giveBackRoom
	defer x.giveBackRoom()
	result := engine.Fail(store.ErrRejected) // Used if the route panics.
	contain.Each(func() { result = x.handle() })
	switch {
	case result.Err != nil:
		x.write(x.failure(result.Err))
	case result.Reply != nil:
		x.write(result.Reply)
	case result.Stream != nil:
		x.stream(result.Stream)
	default:
		x.forward()
	}
}
