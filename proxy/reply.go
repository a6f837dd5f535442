package proxy

import (
	"errors"
	"maps"
	"net/http"
	"strconv"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/listener"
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
	if conflict, ok := errors.AsType[core.ConflictError](err); ok {
		return pve.Failure(http.StatusBadRequest, conflict.Error())
	}
	if exhausted, ok := errors.AsType[core.ExhaustedError](err); ok {
		return pve.Failure(http.StatusInternalServerError, exhausted.Error())
	}
	// The cause goes to the log only: it names hosts, and the caller may be a stranger.
	text := "Proxmox's reply was lost, so the outcome is unknown"
	refusal, refused := errors.AsType[core.RefusalError](err)
	switch {
	case refused:
		text = refusal.Error()
	case errors.Is(err, store.ErrUnavailable):
		text = store.ErrUnavailable.Error()
	case errors.Is(err, upstream.ErrNotSent), x.r.Method == get, x.route != nil && x.route.job != nil && !x.forwarded:
		text = "no Proxmox node can be reached"
	}
	if x.ctx().Err() == nil {
		x.Log.Warn().Err(err).Str("method", x.r.Method).Str("client", x.client.Name).Msg("answered with an error: " + text)
	}
	return ownError(text)
}

func ownError(text string) *pve.Reply {
	return pve.Failure(http.StatusInternalServerError, "pvegate: "+text)
}

// statusFor keeps a failed relay from looking like success to a trusting client.
func (x *exchange) statusFor(status int) int {
	if x.client.Trusting && pve.RelayFailed(status) {
		return http.StatusInternalServerError
	}
	return status
}

// write sends a whole answer in the format that the client asked for.
func (x *exchange) write(reply *pve.Reply) {
	status := reply.Status
	x.observe(status, reply.Reason)
	reply = reply.In(x.call.Format)
	gone := x.ctx().Err() != nil
	maps.Copy(x.w.Header(), reply.Header)
	x.w.Header().Set("Content-Length", strconv.Itoa(len(reply.Body)))
	listener.SetReason(x.r, reply.Reason)
	x.w.WriteHeader(x.statusFor(reply.Status))
	_, err := x.w.Write(reply.Body)
	if len(x.answered) > 0 && (gone || err != nil || http.NewResponseController(x.w).Flush() != nil) {
		status = 0
	}
	x.finish(status)
}

func (x *exchange) finish(status int) {
	for _, hear := range x.answered {
		hear(status)
	}
}
