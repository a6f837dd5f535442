package proxy

import (
	"io"
	"net"
	"net/http"
	"strconv"

	"golang.org/x/net/http/httpguts"

	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/listener"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pve/access"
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
	var isAPI bool
	x.Target, isAPI = pve.ParseCall(x.r.RequestURI)
	policy := x.engine.Ledger.Policy()
	x.Client = findClient(policy.Clients, x.r.UserAgent(), x.Target.Format)
	x.Proxmox = x.engine.Access.Client(x.r)
	route, at := findRoute(x.engine.Rules.Routes, x.Method, x.Target.Path)
	if takesBody := x.Method == http.MethodPost || x.Method == http.MethodPut; x.Proxmox.Credential.Empty() || (x.r.ContentLength > 0 && !takesBody) {
		route = nil
	}
	if route != nil || x.Method != http.MethodGet || x.r.Header.Get("Upgrade") != "" {
		if err := x.identify(at); err != nil {
			return engine.Fail(err)
		}
	}
	if x.r.ContentLength < 0 {
		const text = "chunked transfer encoding not supported"
		return engine.Fail(pve.Text(http.StatusNotImplemented, text, text))
	}
	if x.Aside = x.engine.StandsAside(&x.Call, route); x.Aside {
		x.standAside(route)
		return engine.Pass
	}
	if isAPI {
		x.Ctx = upstream.WaitUntil(x.Ctx, x.Arrived.Add(policy.ProxmoxWaitOf(x.Client)))
	}
	if route == nil {
		return engine.Pass
	}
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
func (x *exchange) identify(at place) (err error) {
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
	if access.IsLogin(x.r) {
		x.Caller, err = access.UserOf(x.r)
	}
	return err
}

// standAside sends the call as it is. The start of a write's body is read only to describe it in the history.
func (x *exchange) standAside(route *engine.Route) {
	x.Ctx = upstream.AsIs(x.Ctx)
	if route == nil || route.Describe == nil {
		return
	}
	var start []byte
	if !route.Streams {
		x.r.Body = peek(x.r.Body, x.roomToPeek(), func(body io.Reader) { start, _ = io.ReadAll(body) }) // Proxmox's side meets the same error.
	}
	x.Params, _ = pve.ParseParams(x.Target.Query, x.r.Header.Get("Content-Type"), start) // Without them less is known.
	x.Described = new(route.Describe(&x.Call))
	x.Described.Watched = true
}
