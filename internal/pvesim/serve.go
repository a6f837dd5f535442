package pvesim

import (
	"cmp"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Request is an authenticated API request, as a hook sees it.
type Request struct {
	Call
	User   string // the user or token; empty for a login
	Via    string // the node that the client connected to
	Header http.Header
}

// request is a Request being served.
type request struct {
	Request
	*proc
	upload *upload
	total  int
}

func (r *request) has(key string) bool {
	_, ok := r.Params[key]
	return ok
}

func (r *request) on(key string) bool { return r.Params[key] == "1" }

func (r *request) number(key string, fallback int) int {
	if n, err := strconv.Atoi(strings.TrimSpace(r.Params[key])); err == nil {
		return n
	}
	return fallback
}

// handle takes a request through pveproxy's steps in their real order. A nil
// reply closes the connection.
func (c *conn) handle(h *head) *reply {
	s := c.node.sim
	call, err := readTarget(h.method, h.target)
	if err != nil {
		return refusalOf(err).plain()
	}
	r := &request{Request: Request{Call: call, Via: c.node.name, Header: h.header}, proc: &proc{Sim: s, host: c.node}}
	if call.Format != "" {
		if err := r.authenticate(h); err != nil {
			s.pause(s.timings.Load().AuthDelay)
			e := refusalOf(err)
			return &reply{status: e.Status, reason: e.Message}
		}
	}
	length, _ := strconv.ParseInt(strings.TrimSpace(h.get("Content-Length")), 10, 64)
	contentType := h.get("Content-Type")
	if length > 0 && uploadStorage(&call) != "" {
		h.keepAlive = false
		if r.readUpload(io.LimitReader(c.in, length), contentType) != nil {
			return nil
		}
		return r.dispatch(h)
	}
	if err := checkBody(h.method, contentType, length); err != nil {
		return refusalOf(err).plain()
	}
	body := make([]byte, max(length, 0))
	if _, err := io.ReadFull(c.in, body); err != nil {
		return nil
	}
	if call.Format == "" && h.method == "GET" {
		if page := r.page(h); page != nil {
			return page
		}
	}
	if err := r.checkAPI(); err != nil {
		return refusalOf(err).plain()
	}
	if err := r.readParams(contentType, body); err != nil {
		return refusalOf(err).plain()
	}
	return r.dispatch(h)
}

// dispatch counts the request, shows it to the hooks, and serves it as they say.
func (r *request) dispatch(h *head) *reply {
	err := r.resolve()
	r.mu.Lock()
	if r.route != nil {
		r.stats.Requests[r.route.key]++
	} else {
		r.stats.Requests[r.Method+" ?"]++
	}
	hooks := r.faults.hooks
	r.unlock()

	var fault Fault
	for _, hook := range hooks {
		if fault = (*hook)(r.Request); fault != Pass {
			break
		}
	}
	var out *reply
	switch {
	case fault != Pass && !fault.Run:
	case err != nil:
		out = r.render(r.Format, nil, 0, err)
	default:
		out = r.forward(h)
	}
	switch {
	case fault.Hangup:
		return nil
	case fault.Status != 0:
		return &reply{status: fault.Status, reason: fault.Reason}
	}
	return out
}

// forward checks permissions and runs the call in the process that serves it.
func (r *request) forward(h *head) *reply {
	began, entry := time.Now(), r.host
	r.mu.Lock()
	var err error
	if r.route.allow != nil && r.user != rootUser {
		err = r.route.allow(r)
	}
	var unreachable *reply
	if err == nil && r.route.where&onNode != 0 && r.Call.Node != "localhost" && r.Call.Node != entry.name {
		unreachable, err = r.relayTo(r.Call.Node)
	}
	r.mu.Unlock()

	daemon := r.route.where&inDaemon != 0
	switch {
	case err != nil:
		return r.render(r.Format, nil, 0, err)
	case unreachable != nil:
		return unreachable
	case !daemon && r.host == entry:
		return r.delayRejection(r.execute(), began)
	case h.target[0] != '/':
		return refusalOf(errProxyURI).plain()
	}
	out := r.delayRejection(r.relay(daemon), began)
	// Only GETs between nodes use a lasting connection.
	switch out.relayed = "close"; {
	case r.host == entry || r.Method != http.MethodGet:
	case daemon:
		out.relayed = "close,Keep-Alive"
	default:
		out.relayed = "Keep-Alive"
	}
	return out
}

func (r *request) delayRejection(out *reply, began time.Time) *reply {
	if out.status == http.StatusUnauthorized {
		r.pause(r.timings.Load().AuthDelay - time.Since(began))
	}
	return out
}

func (r *request) relayTo(name string) (*reply, error) {
	if n := r.node(name); n != nil {
		if n.listener == nil {
			return &reply{status: 595, reason: "No route to host"}, r.sleep(r.timings.Load().DeadNode)
		}
		r.host = n
		return nil, nil
	}
	for _, n := range r.nodes {
		if strings.EqualFold(n.name, name) { // it resolves, but no certificate is on file for it
			return &reply{status: 596, reason: "error:0A000086:SSL routines::certificate verify failed"}, nil
		}
	}
	return nil, die("hostname lookup '%s' failed - failed to get address info for: %[1]s: Name or service not known", name)
}

// relay waits for the call only so long. The call runs to its end regardless.
func (r *request) relay(daemon bool) *reply {
	result := make(chan *reply, 1)
	t := r.timings.Load()
	r.running.Go(func() {
		if daemon {
			select {
			case r.host.workers <- struct{}{}:
				defer func() { <-r.host.workers }()
			case <-r.done:
				return
			}
			r.countWorker(1)
			defer r.countWorker(-1)
			r.pause(t.Daemon)
		}
		result <- r.execute()
	})
	timeout := time.NewTimer(cmp.Or(t.RelayTimeout, Real().RelayTimeout))
	defer timeout.Stop()
	select {
	case out := <-result:
		return out
	case <-timeout.C:
	case <-r.done:
	}
	return &reply{status: 596, reason: "Connection timed out"}
}

func (s *Sim) countWorker(change int) {
	s.mu.Lock()
	defer s.unlock()
	s.stats.BusyWorkers += change
	s.stats.PeakWorkers = max(s.stats.PeakWorkers, s.stats.BusyWorkers)
}

func (r *request) execute() *reply {
	if err := r.route.schema.validate(r.args); err != nil {
		return r.render(r.Format, nil, 0, err)
	}
	r.mu.Lock()
	data, err := r.serve()
	r.unlock()
	return r.render(r.Format, data, r.total, err)
}
