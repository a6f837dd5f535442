package access

import (
	"context"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/pvegate/pvegate/internal/contain"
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
	// refusalTakes is how long a request keeps its place even if its client hangs up, or the limits would not bind.
	refusalTakes = 3 * time.Second
	// However full others have made the gate, an address has this much of its own.
	ownBusy, ownWaiting = perCredential, 64
)

// RoundTrip sends a client's request, through the gate if it is a stranger's.
func (a *Access) RoundTrip(r *http.Request) (*http.Response, error) {
	if IsLogin(r) {
		return a.login(r)
	}
	credential := pve.CredentialOf(r.Header)
	k := key{sum: credential.Sum()}
	familiar := func() bool { _, ok := a.familiar.Get(k); return ok }
	if familiar() {
		resp, err := a.next.RoundTrip(r)
		if err == nil && resp.StatusCode == http.StatusUnauthorized {
			same := func(other key) bool { return other.sum == k.sum }
			a.familiar.DeleteFunc(same)
			a.granted.DeleteFunc(same)
		}
		return resp, err
	}
	call, isAPI := pve.ParseCall(r.URL.RequestURI())
	if !isAPI {
		return a.next.RoundTrip(r)
	}
	host := hostOf(r)
	slots := []slot{{name: host + " name " + credential.Name(), limit: perName}}
	if !credential.Empty() {
		slots = append(slots, slot{name: string(k.sum[:]), limit: perCredential})
	}
	leave, err := a.gate.enter(r.Context(), gateWait, host, slots, familiar)
	if err != nil {
		return nil, err
	}
	var keep time.Duration
	defer func() { leaveAfter(keep, leave) }()
	sent := time.Now()
	resp, err := a.next.RoundTrip(r)
	if err != nil && r.Context().Err() != nil {
		keep = refusalTakes - time.Since(sent)
	}
	if err == nil && resp.StatusCode == http.StatusUnauthorized && !credential.Empty() {
		log := a.Log.Sample(&a.refusals)
		log.Warn().Str("address", host).Str("user", Loggable(credential.Name())).Msg("Proxmox refused a ticket or token")
	}
	if err == nil && resp.StatusCode == http.StatusOK && !credential.Empty() && !AnswersAnyone(r.Method, call.Path) {
		a.familiar.Put(k, struct{}{}, time.Now().Add(familiarFor))
	}
	return resp, err
}

func hostOf(r *http.Request) string {
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	return host
}

func leaveAfter(d time.Duration, leave func()) {
	if d > 0 {
		time.AfterFunc(d, contain.Func(leave))
	} else {
		leave()
	}
}

type slot struct {
	name  string
	limit int
	// alone, if set, says whether the limit is one for now.
	alone func() bool
}

func (s slot) full(taken int) bool {
	return taken >= s.limit || (taken > 0 && s.alone != nil && s.alone())
}

// tally counts by name and in all.
type tally struct {
	of  map[string]int
	all int
}

func (t *tally) add(name string, n int) {
	if t.of == nil {
		t.of = map[string]int{}
	}
	if t.of[name] += n; t.of[name] == 0 {
		delete(t.of, name)
	}
	t.all += n
}

type gate struct {
	mu sync.Mutex
	// busy and waiting count by address.
	busy, waiting, slots tally
	// freed is closed whenever someone leaves.
	freed chan struct{}
}

// enter takes all of the slots, or none if exempt comes true first.
func (g *gate) enter(ctx context.Context, wait time.Duration, address string, slots []slot, exempt func() bool) (leave func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	g.mu.Lock()
	defer g.mu.Unlock()
	for !g.hasRoom(address, slots) {
		if ctx.Err() != nil || (g.waiting.all >= maxWaiting && g.waiting.of[address] >= ownWaiting) {
			return nil, pve.Failure(http.StatusInternalServerError, "pvegate: too many requests with unknown credentials; try again shortly")
		}
		if g.freed == nil {
			g.freed = make(chan struct{})
		}
		freed := g.freed
		g.waiting.add(address, 1)
		g.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
		}
		g.mu.Lock()
		g.waiting.add(address, -1)
		if exempt() {
			return func() {}, nil
		}
	}
	g.count(address, slots, 1)
	return func() { g.leave(address, slots) }, nil
}

func (g *gate) hasRoom(address string, slots []slot) bool {
	if own := g.busy.of[address]; own >= perAddress || (g.busy.all >= overall && own >= ownBusy) {
		return false
	}
	return !slices.ContainsFunc(slots, func(s slot) bool { return s.full(g.slots.of[s.name]) })
}

func (g *gate) count(address string, slots []slot, n int) {
	g.busy.add(address, n)
	for _, s := range slots {
		g.slots.add(s.name, n)
	}
}

func (g *gate) leave(address string, slots []slot) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.count(address, slots, -1)
	if g.freed != nil {
		close(g.freed)
		g.freed = nil
	}
}
