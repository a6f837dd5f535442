package proxy

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/rules"
)

var fuzzMethods = []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete}

// routeFor finds the table's entry for what the simulator has made of a request.
func routeFor(call pvesim.Call) *engine.Route {
	for i, r := range rules.Table.Routes {
		if r.Method == call.Method && "/"+strings.ReplaceAll(r.Path, "...", "") == call.Route {
			return &rules.Table.Routes[i]
		}
	}
	return nil
}

// FuzzGovernedCalls shows that no spelling slips past the rules: whatever the
// simulator takes as a governed call the proxy does too, with the same IDs, and
// the request that the proxy sends in its place means the same.
func FuzzGovernedCalls(f *testing.F) {
	names := strings.NewReplacer("{node}", "pve1", "{vmid}", "9000", "{storage}", "local", "{volume...}", "100/a.raw", "{upid}", "x", "{what...}", "config")
	for _, r := range rules.Table.Routes {
		for _, query := range []string{"", "?newid=200", "?vmid=200", "?disk=scsi0&size=1", "?target=pve2"} {
			f.Add(uint8(slices.Index(fuzzMethods, r.Method)), "/api2/json/"+names.Replace(r.Path)+query, "", []byte{})
		}
	}
	f.Add(uint8(1), "/api2//extjs/nodes/localhost%2Fqemu//%39000/clone/%0A?full=1;new%69d=200", "", []byte("newid=300"))
	f.Add(uint8(1), "//host/api2/html/nodes/pve1/lxc/9000/clone?x#y", "application/json; charset=utf-8", []byte(`{"newid":3.1e2}`))
	f.Add(uint8(1), "/api2/spiceconfig/nodes/pve1/qemu?vmid=200%0A", "0", []byte("name=a&_dc=1"))
	f.Add(uint8(0), "https://pve1/api2/json/cluster/nextid/?vmid=200=1", "", []byte{})

	f.Fuzz(func(t *testing.T, m uint8, target, contentType string, body []byte) {
		method := fuzzMethods[int(m)%len(fuzzMethods)]
		contentType = strings.Trim(contentType, " \t") // As in any header.
		theirs, refusal := pvesim.ReadRequest(method, target, contentType, body)
		governed := routeFor(theirs)
		if refusal != nil || governed == nil || len(body)+len(target) > smallBody || (theirs.Node != "" && !pve.ValidNode(theirs.Node)) {
			return
		}
		if method != http.MethodPost && method != http.MethodPut {
			contentType, body = "", nil
		}
		x := engine.Call{Method: method, ContentType: contentType, Body: body}
		var isAPI bool
		x.Target, isAPI = pve.ParseCall(target)
		require.True(t, isAPI)
		route, at := findRoute(rules.Table.Routes, method, x.Target.Path)
		require.Same(t, governed, route)
		params, err := pve.ParseParams(x.Target.Query, contentType, body)
		require.NoError(t, err)

		require.Equal(t, theirs.Node, at.Node)
		vmid, _ := pve.ParseVMID(params["vmid"])
		if at.VMID != 0 {
			vmid = at.VMID
		}
		newid, _ := pve.ParseVMID(params["newid"])
		require.Equal(t, []int{theirs.VMID, theirs.NewID}, []int{vmid, newid})

		own := x.Request()
		sent, err := pvesim.ReadRequest(own.Method, own.Target, own.ContentType, own.Body)
		require.NoError(t, err)
		require.Equal(t, theirs.Route, sent.Route)
		require.Equal(t, theirs.Params, sent.Params)
	})
}
