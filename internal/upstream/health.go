package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"github.com/pvegate/pvegate/internal/pause"
)

const maxIndexPage = 256 << 10

var nodeNamePattern = regexp.MustCompile(`NodeName: '([A-Za-z0-9][A-Za-z0-9.-]{0,62})'`)

// check fetches the web UI's page, which needs no credential and names the node.
// Any API path would give a 401, which takes 3 s and which fail2ban counts.
func (p *Pool) check(ctx context.Context, n *node) error {
	ctx, cancel := context.WithTimeout(ctx, p.limits.check)
	defer cancel()
	r := request{pool: p, read: true, pinned: true, target: "/"}
	r.Request = (&http.Request{Method: http.MethodGet, URL: &url.URL{Path: "/"}}).WithContext(ctx)
	resp, err := r.sendTo(n)
	var page []byte
	if err == nil {
		defer resp.Body.Close()
		page, err = io.ReadAll(io.LimitReader(resp.Body, maxIndexPage))
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("no answer within %s", p.limits.check)
	case err != nil:
		return err
	case resp.StatusCode >= http.StatusInternalServerError && resp.StatusCode != http.StatusNotImplemented:
		// 501 is Proxmox's "no such file", which shows that it is alive.
		return fmt.Errorf("it answers with status %d", resp.StatusCode)
	}
	if match := nodeNamePattern.FindSubmatch(page); match != nil {
		n.update(func(s *Node) { s.Name = string(match[1]) })
	}
	return nil
}

func (p *Pool) watch(n *node) {
	for checked := time.Now(); pause.Sleep(p.life, p.limits.unhealthyEvery); {
		n.closeIdle(p.limits.readIdle)
		if n.healthy() && time.Since(checked) < p.limits.healthyEvery {
			continue
		}
		checked = time.Now()
		if err := p.check(p.life, n); p.life.Err() == nil {
			p.setHealth(n, err)
		}
	}
}

// setHealth records the outcome of a check or a dial, and logs a change.
func (p *Pool) setHealth(n *node, err error) {
	before := n.update(func(s *Node) {
		s.Healthy, s.Error = err == nil, ""
		if err != nil {
			s.Error = err.Error()
		}
	})
	switch {
	case err != nil && before.Error == "":
		p.log.Warn().Str("upstream", n.url).Err(err).Msg("Proxmox node is unreachable")
	case err == nil && before.Error != "":
		p.log.Info().Str("upstream", n.url).Str("node", before.Name).Msg("Proxmox node is reachable again")
	}
}
