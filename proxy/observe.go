package proxy

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
)

// Observation is a request and the status line that answers it. Whoever hears
// it can change neither.
type Observation struct {
	Request *http.Request
	// Call is zero outside the API. Params is nil unless a route has read them.
	Call   pve.Call
	Params pve.Params
	Client string
	Status int
	Reason string
	// Passed means that the call was passed through, not answered by pvegate.
	Passed bool
	Took   time.Duration
	// IDs and Bounds say what pvegate's answer to plain nextid was chosen from.
	IDs    core.Range
	Bounds core.Span
}

func (x *exchange) observe(status int, reason string) {
	if x.Observe == nil {
		return
	}
	o := Observation{
		Request: x.r, Call: x.call, Params: x.params, Client: x.client.Name,
		Status: status, Reason: reason, Passed: x.forwarded, Took: time.Since(x.arrived),
	}
	if !x.forwarded && o.Is(get, "cluster", "nextid") && !x.params.Has("vmid") && (status == http.StatusOK || o.Exhausted()) {
		if datacenter, err := x.datacenterRange(); err == nil { // Choosing the ID has just cached it.
			o.IDs = x.override().IDs.Within(x.IDs)
			o.Bounds = o.IDs.Bounds(datacenter)
		}
	}
	x.Observe(o)
}

// Is reports whether the call has this method and path.
func (o *Observation) Is(method string, path ...string) bool {
	return o.Request.Method == method && slices.Equal(o.Call.Path, path)
}

// Exhausted reports whether the answer says that a range has no ID left.
func (o *Observation) Exhausted() bool {
	return o.Status == http.StatusInternalServerError && strings.HasPrefix(o.Reason, "unable to get any free VMID")
}
