package proxy

import (
	"context"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"

	"github.com/pvegate/pvegate/internal/listener"
	"github.com/pvegate/pvegate/internal/pve"
)

type exchangeKey struct{}

func exchangeOf(r *http.Request) *exchange { return r.Context().Value(exchangeKey{}).(*exchange) }

// forward streams the call to Proxmox and its answer back, both unchanged.
func (x *exchange) forward() {
	if strings.HasPrefix(x.r.RequestURI, "//") && !survivesNetURL(x.r.RequestURI) {
		x.write(pve.Text(http.StatusBadRequest, "invalid url", "invalid url"))
		return
	}
	x.forwarded = true
	x.forwarder.ServeHTTP(x.w, x.r.WithContext(context.WithValue(x.Ctx, exchangeKey{}, x)))
}

// survivesNetURL guards against a target that net/url would spell differently,
// perhaps as a call that the route table has not seen.
func survivesNetURL(target string) bool {
	var u url.URL
	pve.SetTarget(&u, target)
	return u.RequestURI() == target
}

func (p *proxy) newForwarder() *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Transport:  p.engine.Access,
		BufferPool: &bufferPool{},
		ErrorLog:   listener.ErrorLog(p.engine.Log),
		Rewrite: func(r *httputil.ProxyRequest) {
			pve.SetTarget(r.Out.URL, r.In.RequestURI)
		},
		ModifyResponse: func(resp *http.Response) error { return exchangeOf(resp.Request).relay(resp) },
		ErrorHandler: func(_ http.ResponseWriter, r *http.Request, err error) {
			x := exchangeOf(r)
			x.write(x.failure(err))
		},
	}
}

// relay prepares Proxmox's answer for the client, or returns another in its place.
func (x *exchange) relay(resp *http.Response) error {
	reason := pve.ReasonOf(resp)
	if x.route != nil && x.route.Review != nil && resp.StatusCode != http.StatusOK {
		if reply := x.route.Review(&x.Call, resp.StatusCode, reason); reply != nil {
			return reply
		}
	}
	if x.OnTask != nil {
		x.reportTask(resp)
	}
	x.reportTicket(resp)
	answer := x.answer(&pve.Reply{Status: resp.StatusCode, Reason: reason, Header: http.Header{"Content-Encoding": resp.Header["Content-Encoding"]}})
	if answer.Relayed = true; resp.StatusCode == http.StatusOK && answer.NeedsBody() {
		resp.Body = overhear(resp.Body, func(start []byte) {
			answer.Heard.Body = start
			x.observer.Saw(answer)
		})
	} else {
		x.observer.Saw(answer)
	}
	resp.StatusCode = x.statusFor(resp.StatusCode)
	listener.SetReason(x.r, reason)
	if _, typed := resp.Header["Content-Type"]; !typed {
		x.w.Header()["Content-Type"] = nil // Or net/http would guess one.
	}
	return nil
}

const bufferSize = 32 << 10

type bufferPool struct{ pool sync.Pool }

func (b *bufferPool) Get() []byte {
	if buffer, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (b *bufferPool) Put(buffer []byte) { b.pool.Put((*[bufferSize]byte)(buffer)) }
