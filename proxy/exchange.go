package proxy

import (
	"net"
	"net/http"
	"strconv"

	"golang.org/x/net/http/httpguts"

	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/listener"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/upstream"
)

// exchange is one request on its way to an answer.
type exchange struct {
	*proxy
	engine.Call
	w http.ResponseWriter
	r *http.Request
	// route is set once the route's handler has been called.
	route     *engine.Route
	charged   []charge
	forwarded bool
}

// handle finds the call's route, parses the call, and runs the route's handler.
func (x *exchange) handle() engine.Result {
	if x.r.ContentLength < 0 {
		const text = "chunked transfer encoding not supported"
		return engine.Fail(pve.Text(http.StatusNotImplemented, text, text))
	}
	var isAPI bool
	x.Target, isAPI = pve.ParseCall(x.r.RequestURI)
	if !isAPI {
		return engine.Pass
	}
	policy := x.engine.Ledger.Policy()
	x.Client = findClient(policy.Clients, x.r.UserAgent(), x.Target.Format)
	x.Ctx = upstream.WaitUntil(x.Ctx, x.Arrived.Add(policy.ProxmoxWaitOf(x.Client)))
	route, at := findRoute(x.engine.Rules.Routes, x.Method, x.Target.Path)
	takesBody := x.Method == http.MethodPost || x.Method == http.MethodPut
	if route == nil || (x.r.ContentLength > 0 && !takesBody) {
		return engine.Pass
	}
	x.Proxmox = x.engine.Access.Client(x.r)
	if x.Proxmox.Credential.Empty() {
		return engine.Pass
	}
	x.identify(at)
	var err error
	if route.Streams {
		err = x.Verify()
	} else if route.Kind != nil {
		err = x.verifyAndReadBody()
	}
	if err != nil {
		return engine.Fail(err)
	}
	x.Params, err = pve.ParseParams(x.Target.Query, x.ContentType, x.Body)
	if err != nil {
		return engine.Pass // Proxmox refuses it, in its own words.
	}
	if route.Streams {
		x.Params["filename"] = x.uploadedName()
	}
	x.route = route
	return route.Handle(&x.Call)
}

// identify fills in who is calling, and about what.
func (x *exchange) identify(at place) {
	x.Guest, x.Item, x.Rest = at.Guest, at.item, at.rest
	if x.Guest.Node == "localhost" { // Resolve it now, since another replica may run the job.
		if name := x.engine.LocalNode(); name != "" {
			x.Guest.Node, x.Target.Path[1] = name, name
		}
	}
	x.Caller = x.Proxmox.Credential.Name()
	x.Client = x.Client.With(x.engine.Ledger.Policy().TeamOf(x.Caller))
	x.AcceptsGzip = httpguts.HeaderValuesContainsToken(x.r.Header["Accept-Encoding"], "gzip")
	x.Host, _, _ = net.SplitHostPort(x.r.RemoteAddr)
	x.Conn = x.engine.Ledger.Replica() + "/" + strconv.FormatUint(listener.ConnID(x.r), 10)
	x.OnHangUp = func(then func()) { listener.OnHangUp(x.r, then) }
}
