package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/pause"
	"github.com/pvegate/pvegate/internal/pve"
)

// ErrNotSent marks an error after which no byte of the request can have reached a node.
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
func (p *Pool) RoundTrip(req *http.Request) (*http.Response, error) {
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

// deliver tries nodes until one answers. A write goes on only while it is surely unsent.
func (p *Pool) deliver(r *request) (*http.Response, error) {
	if p.life.Err() != nil {
		return nil, errClosed
	}
	ctx, began := r.Context(), time.Now()
	name := nodeInPath(r.target)
	attempts := len(p.nodes)
	if r.read {
		attempts = max(attempts, minReadAttempts)
	}
	var tried uint64
	for i := p.pick(name, 0); ; {
		n := p.nodes[i]
		resp, err := r.sendTo(n)
		if err == nil && (!r.read || !pve.RelayFailed(resp.StatusCode)) {
			return resp, nil
		}
		attempts--
		if attempts == 0 || r.sent && !r.read || ctx.Err() != nil || passed(r.sendBy) || time.Since(began) > p.limits.retryWindow {
			if err != nil {
				err = fmt.Errorf("%s: %w", n.url, err)
			}
			return resp, err
		}

		tried |= 1 << i
		next := p.pick(name, tried)
		if err == nil {
			resp.Body.Close()
			// This node answers, so it beats one that does not. And elsewhere "localhost" is another node.
			if name == "localhost" || !p.nodes[next].healthy() {
				next = i
			}
		}
		if i = next; tried&(1<<i) != 0 && !pause.Sleep(ctx, p.limits.retryPause) {
			return nil, ctx.Err()
		}
	}
}

// pick returns the index of the best node: untried before tried, then healthy
// before unhealthy, then the named one if it is healthy, then in configured order.
func (p *Pool) pick(name string, tried uint64) int {
	best, bestScore := 0, -1
	for i, n := range p.nodes {
		status, score := n.status.Load(), 0
		if tried&(1<<i) == 0 {
			score += 4
		}
		if status.Healthy {
			score += 2
			if name != "" && status.Name == name {
				score++
			}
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
