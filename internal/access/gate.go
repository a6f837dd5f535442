package access

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/pvegate/pvegate/internal/pve"
)

// Proxmox keeps a connection for 3 s before each 401, so requests with a
// credential that it has not yet accepted are limited. Accepted ones never wait.
const (
	perCredential = 4
	perName       = 32
	perAddress    = 128
	overall       = 384
	maxWaiting    = 2048
	gateWait      = 10 * time.Second
)

// RoundTrip sends a client's request, through the gate if it is a stranger's.
func (a *Access) RoundTrip(r *http.Request) (*http.Response, error) {
	credential := pve.CredentialOf(r.Header)
	k := key{sum: credential.Sum()}
	familiar := func() bool { _, ok := a.familiar.get(k); return ok }
	if familiar() {
		resp, err := a.next.RoundTrip(r)
		if err == nil && resp.StatusCode == http.StatusUnauthorized {
			a.familiar.forget(k.sum)
			a.granted.forget(k.sum)
		}
		return resp, err
	}
	call, isAPI := pve.ParseCall(r.URL.RequestURI())
	if !isAPI {
		return a.next.RoundTrip(r)
	}
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	slots := []slot{{"", overall}, {host + " ", perAddress}, {host + " name " + credential.Name(), perName}}
	if !credential.Empty() {
		slots = append(slots, slot{string(k.sum[:]), perCredential})
	}
	leave, err := a.gate.enter(r.Context(), slots, familiar)
	if err != nil {
		return nil, err
	}
	defer leave()
	resp, err := a.next.RoundTrip(r)
	// Some calls under /access, the login among them, answer anyone.
	if err == nil && resp.StatusCode == http.StatusOK && !credential.Empty() && len(call.Path) > 0 && call.Path[0] != "access" {
		a.familiar.put(k, struct{}{}, time.Now().Add(familiarFor))
	}
	return resp, err
}

type slot struct {
	name  string
	limit int
}

type gate struct {
	mu      sync.Mutex
	busy    map[string]int
	waiting int
	// freed is closed, and replaced, whenever someone leaves.
	freed chan struct{}
}

// enter takes all of the slots, or none if exempt comes true first.
func (g *gate) enter(ctx context.Context, slots []slot, exempt func() bool) (leave func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, gateWait)
	defer cancel()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.busy == nil {
		g.busy, g.freed = map[string]int{}, make(chan struct{})
	}
	for !g.hasRoom(slots) {
		if g.waiting >= maxWaiting || ctx.Err() != nil {
			return nil, pve.Failure(http.StatusInternalServerError, "pvegate: too many requests with unknown credentials; try again shortly")
		}
		freed := g.freed
		g.waiting++
		g.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
		}
		g.mu.Lock()
		g.waiting--
		if exempt() {
			return func() {}, nil
		}
	}
	for _, s := range slots {
		g.busy[s.name]++
	}
	return func() { g.leave(slots) }, nil
}

func (g *gate) hasRoom(slots []slot) bool {
	for _, s := range slots {
		if g.busy[s.name] >= s.limit {
			return false
		}
	}
	return true
}

func (g *gate) leave(slots []slot) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, s := range slots {
		if g.busy[s.name]--; g.busy[s.name] == 0 {
			delete(g.busy, s.name)
		}
	}
	close(g.freed)
	g.freed = make(chan struct{})
}
