package upstream

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/pause"
	"github.com/pvegate/pvegate/internal/pve"
)

// ErrNotSent marks an error after which no node can have acted on the request.
var ErrNotSent = errors.New("not sent")

var (
	errClosed  = errors.New("the pool is closed")
	errTooLate = errors.New("its time to be sent has passed")
)

// minReadAttempts is how often a read is tried where there are few nodes.
const minReadAttempts = 3

type sendByKey struct{}

// SendBy makes a request's first byte leave before t or never, which fences a
// process that was paused past its lease. It does not bound the reply.
func SendBy(ctx context.Context, t time.Time) context.Context {
	if earlier, ok := ctx.Value(sendByKey{}).(time.Time); ok && earlier.Before(t) {
		return ctx
	}
	return context.WithValue(ctx, sendByKey{}, t)
}

// RoundTrip sends req to a node of the pool's choosing. It ignores the URL's scheme and host,
// and sends req.Host, or the node's address if that is empty, as the Host header.
// It overwrites req's RealIPHeader with the client's address, so that no client can choose what Proxmox logs.
func (p *Pool) RoundTrip(req *http.Request) (*http.Response, error) {
	if host, _, err := net.SplitHostPort(req.RemoteAddr); err == nil && p.options.RealIPHeader != "" {
		req.Header.Set(p.options.RealIPHeader, host) // Every request that comes here was made for this one trip.
	}
	r := request{Request: req, pool: p}
	defer r.release()
	err := r.prepare()
	if err == nil {
		var resp *http.Response
		if resp, err = p.deliver(&r); err == nil {
			return resp, nil
		}
	}
	if !r.sent {
		err = fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	return nil, err
}

// tryNodes tries nodes until one answers. A write goes on only while it surely has not run.
func (p *Pool) tryNodes(r *request, attempts int) (*http.Response, error) {
	if p.life.Err() != nil {
		if successor := p.successor.Load(); successor != nil {
			r.pool = successor
			return successor.tryNodes(r, attempts)
		}
		return nil, errClosed
	}
	ctx, began := r.Context(), time.Now()
	var tried uint64
	for i := p.pick(r.node, 0); ; {
		n := p.nodes[i]
		r.barred = false
		resp, err := r.sendTo(n)
		if err == nil && p.final(r, n, resp) {
			return resp, nil
		}
		if err == nil && r.restarting(resp) && r.mayWait() && !r.streamed() {
			r.sent = false
		}
		attempts--
		if attempts == 0 || !r.repeatable() || ctx.Err() != nil || passed(r.sendBy) || time.Since(began) > p.limits.retryWindow {
			if err != nil {
				err = fmt.Errorf("%s: %w", n.url, err)
			}
			return resp, err
		}

		tried |= 1 << i
		next := p.pick(r.node, tried)
		if err == nil {
			resp.Body.Close()
			// This node answers, so it beats one that is not ready. And elsewhere "localhost" is another node.
			if r.node == "localhost" || !p.nodes[next].ready() {
				next = i
			}
		}
		if i = next; tried&(1<<i) != 0 && !pause.Sleep(ctx, p.limits.retryPause) {
			return nil, ctx.Err()
		}
	}
}

// final reports whether n's reply is one that no further attempt would better.
func (p *Pool) final(r *request, n *node, resp *http.Response) bool {
	if pve.RelayFailed(resp.StatusCode) {
		return r.dead(n, resp)
	}
	p.checkQuorums(r, n, resp)
	return !p.outdated(r, n)
}

// pick returns the index of the best node: untried before tried, then healthy before unhealthy,
// then the named one, then one with quorum, then in configured order. The named node needs no
// quorum, as any other would relay the request to it.
func (p *Pool) pick(name string, tried uint64) int {
	best, bestScore := 0, -1
	for i, n := range p.nodes {
		status, score := n.status.Load(), 0
		if tried&(1<<i) == 0 {
			score += 8
		}
		if status.Healthy {
			score += 4
			if name != "" && status.Name == name {
				score += 2
			}
		}
		if !status.NoQuorum {
			score++
		}
		if score > bestScore {
			best, bestScore = i, score
		}
	}
	return best
}

func (p *Pool) anyHealthy() bool { return p.nodes[p.pick("", 0)].healthy() }

// nodeInPath returns X from /api2/FORMAT/nodes/X. Other spellings need no care: any node relays them.
func nodeInPath(target string) string {
	path, _, _ := strings.Cut(target, "?")
	rest, isAPI := strings.CutPrefix(path, "/api2/")
	_, rest, _ = strings.Cut(rest, "/")
	rest, isNode := strings.CutPrefix(rest, "nodes/")
	if !isAPI || !isNode {
		return ""
	}
	name, _, _ := strings.Cut(rest, "/")
	return name
}
