package proxy

import (
	"errors"
	"maps"
	"net/http"
	"strconv"

	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/listener"
	"github.com/pvegate/pvegate/internal/observe"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/internal/upstream"
)

// failure is the one place where errors become answers. It never uses 409, 429,
// 502 or 503, which go-proxmox reads as success.
func (x *exchange) failure(err error) *pve.Reply {
	if reply, ok := errors.AsType[*pve.Reply](err); ok {
		return reply
	}
	if exhausted, ok := errors.AsType[ids.ExhaustedError](err); ok {
		return pve.Failure(http.StatusInternalServerError, exhausted.Error())
	}
	// The cause goes to the log only: it names hosts, and the caller may be a stranger.
	text := "no Proxmox node can be reached"
	refusal, refused := errors.AsType[limits.RefusalError](err)
	switch {
	case x.Ctx.Err() != nil:
		return pve.Failure(http.StatusInternalServerError, "pvegate: the client hung up before it was answered")
	case refused:
		text = refusal.Error()
	case errors.Is(err, store.ErrUnavailable):
		text = store.ErrUnavailable.Error()
	case errors.Is(err, store.ErrRejected):
		text = store.ErrRejected.Error()
	case x.forwarded && x.Method != http.MethodGet && !errors.Is(err, upstream.ErrNotSent):
		text = engine.ErrReplyLost.Error()
	}
	x.engine.Log.Warn().Err(err).Str("method", x.Method).Str("client", x.Client.Name).Msg("answered with an error: " + text)
	return pve.Failure(http.StatusInternalServerError, "pvegate: "+text)
}

// statusFor keeps a failed relay from looking like success to a client that trusts odd statuses.
func (x *exchange) statusFor(status int) int {
	if x.Client.TrustsOddStatus && !x.Aside && pve.RelayFailed(status) {
		return http.StatusInternalServerError
	}
	return status
}

// write sends a whole answer in the format that the client asked for.
func (x *exchange) write(reply *pve.Reply) {
	x.observer.Saw(x.answer(reply))
	reply = reply.In(x.Target.Format)
	maps.Copy(x.w.Header(), reply.Header)
	x.setLength(len(reply.Body))
	listener.SetReason(x.r, reply.Reason)
	x.w.WriteHeader(x.statusFor(reply.Status))
	_, _ = x.w.Write(reply.Body) // It fails only if the client has gone.
}

func (x *exchange) setLength(n int) { x.w.Header().Set("Content-Length", strconv.Itoa(n)) }

func (x *exchange) answer(reply *pve.Reply) observe.Answer {
	return observe.Answer{Call: &x.Call, Request: x.r, Status: reply.Status, Reason: reply.Reason, Heard: reply, Passed: x.forwarded}
}
