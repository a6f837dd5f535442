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
	"github.com/pvegate/pvegate/internal/pve"
)

const maxCheckReply = 256 << 10

var nodeNamePattern = regexp.MustCompile(`NodeName: '([A-Za-z0-9][A-Za-z0-9.-]{0,62})'`)

// check fetches the web UI's page, which needs no credential and names the node.
// Most API paths would give a 401, which takes 3 s and which fail2ban counts.
func (p *Pool) check(ctx context.Context, n *node) error {
	ctx, cancel := context.WithTimeout(ctx, p.limits.check)
	defer cancel()
	page, err := p.get(ctx, n, "/", nil)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("no answer within %s", p.limits.check)
	case err != nil:
		return err
	case page.Status >= http.StatusInternalServerError && page.Status != http.StatusNotImplemented:
		// 501 is Proxmox's "no such file", which shows that it is alive. Other errors may be the
		// page's alone, so the API is asked too, for the list of realms that it gives to anyone.
		if realms, err := p.get(ctx, n, "/api2/json/access/domains", nil); err != nil || !realms.OK() {
			return fmt.Errorf("it answers with status %d", page.Status)
		}
	}
	if match := nodeNamePattern.FindSubmatch(page.Body); match != nil {
		n.update(func(s *Node) { s.Name = string(match[1]) })
	}
	return nil
}

// get makes a read of the pool's own, on this node and no other.
func (p *Pool) get(ctx context.Context, n *node, path string, header http.Header) (*pve.Reply, error) {
	r := request{pool: p, read: true, pinned: true, target: path}
	r.Request = (&http.Request{Method: http.MethodGet, URL: &url.URL{Path: path}, Header: header}).WithContext(ctx)
	resp, err := r.sendTo(n)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxCheckReply))
	return &pve.Reply{Status: resp.StatusCode, Body: body}, err
}

func (p *Pool) watch(n *node) {
	for checked := time.Now(); pause.Sleep(p.life, p.limits.unhealthyEvery); {
		n.closeIdle(p.limits.readIdle)
		n.forgetOldQuorum()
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
		n.standalone.Store(false) // It may come back as a member of a cluster.
		p.options.Log.Warn().Str("upstream", n.url).Err(err).Msg("Proxmox node is unreachable")
	case err == nil && before.Error != "":
		p.options.Log.Info().Str("upstream", n.url).Str("node", before.Name).Msg("Proxmox node is reachable again")
	}
}
