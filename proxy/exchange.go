package proxy

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/listener"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

// strangersBody is the most that is held in memory before Proxmox has accepted the caller.
const strangersBody = 32 << 10

// exchange is one request on its way to an answer.
type exchange struct {
	*Proxy
	w       http.ResponseWriter
	r       *http.Request
	arrived time.Time

	call  pve.Call
	route *route
	at    place
	// body and params are read only by the handlers that need them.
	body   []byte
	params pve.Params

	client  core.Client
	proxmox pve.Client
	// caller is who the credential claims to be. Call verify before acting on it.
	caller string

	forwarded bool
	// review may replace Proxmox's answer to a call that was passed through.
	review func(status int, reason string) *pve.Reply
	// answered hears the status that the client got, or 0 if it had gone.
	answered []func(status int)
}

func (x *exchange) ctx() context.Context { return x.r.Context() }

func (x *exchange) handle() (*pve.Reply, error) {
	if x.r.ContentLength < 0 {
		const text = "chunked transfer encoding not supported"
		return pve.Text(http.StatusNotImplemented, text, text), nil
	}
	var isAPI bool
	if x.call, isAPI = pve.ParseCall(x.r.RequestURI); !isAPI {
		return nil, errPass
	}
	x.client = core.ClientFor(x.r.UserAgent(), x.call.Format == pve.ExtJS)
	x.route, x.at = findRoute(x.r.Method, x.call.Path)
	takesBody := x.r.Method == post || x.r.Method == put
	if x.route == nil || (x.r.ContentLength > 0 && !takesBody) {
		return nil, errPass
	}
	x.proxmox = x.Access.Client(x.r)
	if x.proxmox.Credential.Empty() {
		return nil, errPass
	}
	x.caller = x.proxmox.Credential.Name()
	x.client = x.client.With(x.override())
	if x.at.Node == "localhost" { // It must still mean this node when the job runs.
		if name := x.LocalNode(); name != "" {
			x.at.Node, x.call.Path[1] = name, name
		}
	}
	return x.route.handle(x)
}

// override returns a token's own settings, or else its user's.
func (x *exchange) override() core.Override {
	if o, ok := x.Callers[x.caller]; ok {
		return o
	}
	return x.Callers[pve.UserOf(x.caller)]
}

// readParams reads the body, and leaves it in place for passing through.
func (x *exchange) readParams() error {
	if x.r.ContentLength > pve.MaxBody {
		const text = "for data too large"
		return pve.Text(http.StatusNotImplemented, text, text)
	}
	if x.r.ContentLength > strangersBody {
		if err := x.verify(); err != nil {
			return err
		}
	}
	var contentType string
	var err error
	if x.r.Method == post || x.r.Method == put {
		if x.body, err = io.ReadAll(x.r.Body); err != nil {
			return pve.Failure(http.StatusBadRequest, "pvegate: the request's body is incomplete")
		}
		x.r.Body, contentType = io.NopCloser(bytes.NewReader(x.body)), x.r.Header.Get("Content-Type")
	}
	if x.params, err = pve.ParseParams(x.call.Query, contentType, x.body); err != nil {
		return errPass
	}
	return nil
}

// request is the call as pvegate sends it itself.
func (x *exchange) request() pve.Request {
	return pve.Request{Method: x.r.Method, Target: x.call.Target(), ContentType: x.r.Header.Get("Content-Type"), Body: x.body}
}

// verify returns nil if Proxmox accepts the caller for this method.
func (x *exchange) verify() error { return x.Access.Verify(x.ctx(), x.proxmox, x.r.Method != get) }

func (x *exchange) draining() bool { return store.Read(x.Ledger, core.View.Draining) }

func (x *exchange) conn() string {
	return x.Ledger.Replica() + "/" + strconv.FormatUint(listener.ConnID(x.r), 10)
}

func (x *exchange) origin() string {
	host, _, _ := net.SplitHostPort(x.r.RemoteAddr)
	return core.Origin(x.client, host)
}
