package upstream

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/pause"
	"github.com/pvegate/pvegate/internal/pve"
)

// refused is the reason phrase of a 595 from a machine on which nothing listens.
const refused = "Connection refused"

type waitUntilKey struct{}

// WaitUntil makes a request ride out a restart of pveproxy or pvedaemon. While no upstream answers,
// or the one that must carry it out is restarting, the request is tried again until t. It then
// ends as its last try did. A write that may have run is never repeated, and SendBy still holds.
func WaitUntil(ctx context.Context, t time.Time) context.Context {
	return context.WithValue(ctx, waitUntilKey{}, t)
}

type asIsKey struct{}

// AsIs makes a request reach Proxmox once and by itself. A read shares no call. It is sent again only if a kept connection
// ends under it, as its client's own transport would do.
func AsIs(ctx context.Context) context.Context { return context.WithValue(ctx, asIsKey{}, true) }

func goesAsIs(r *http.Request) bool { return r.Context().Value(asIsKey{}) != nil }

// deliver tries the nodes, round after round for as long as the request may wait.
func (p *Pool) deliver(r *request) (*http.Response, error) {
	attempts := len(p.nodes)
	if r.read {
		attempts = max(attempts, minReadAttempts)
	}
	resp, err := p.tryNodes(r, attempts)
	for r.worthWaiting(resp, err) {
		// From now on the end of the wait also cuts a dial short.
		if r.sendBy.IsZero() || r.waitUntil.Before(r.sendBy) {
			r.sendBy = r.waitUntil
		}
		pause.Sleep(r.Context(), min(p.limits.waitPause, time.Until(r.sendBy)))
		nextResp, nextErr := p.tryNodes(r, len(p.nodes))
		if errors.Is(nextErr, errTooLate) {
			break
		}
		if resp != nil {
			resp.Body.Close()
		}
		resp, err = nextResp, nextErr
	}
	return resp, err
}

func (r *request) worthWaiting(resp *http.Response, err error) bool {
	if !r.mayWait() || !r.repeatable() || r.Context().Err() != nil {
		return false
	}
	if err == nil {
		return r.restarting(resp)
	}
	_, untrusted := errors.AsType[trustError](err)
	return !untrusted && !r.barred && !errors.Is(err, errClosed)
}

func (r *request) mayWait() bool { return !r.waitUntil.IsZero() && !passed(r.waitUntil) }

// restarting reports whether a reply says that an upstream's machine runs, but not its daemon.
//
// pveproxy answers 595 if it could not connect to the next hop, which is the node in the path or
// its own pvedaemon. It has then passed on no byte, so even a write has not run.
func (r *request) restarting(resp *http.Response) bool {
	return resp.StatusCode == pve.StatusUnreachable && pve.ReasonOf(resp) == refused &&
		(r.node == "" || slices.ContainsFunc(r.pool.nodes, r.addresses))
}

// dead reports whether n's reply says that the machine of another node is gone.
// It takes seconds to find that out, and a second try would take as long again.
func (r *request) dead(n *node, resp *http.Response) bool {
	return resp.StatusCode == pve.StatusUnreachable && pve.ReasonOf(resp) != refused && r.node != "" && !r.addresses(n)
}
