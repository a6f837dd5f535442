package pve

import (
	"maps"
	"net/http"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

// The simulator reads requests with code of its own, so it serves as the second opinion.

func FuzzParseCall(f *testing.F) {
	for _, target := range []string{
		"/api2/json/version", "/api2//extjs///cluster/nextid/?vmid=1#x", "/%61pi2/json/nodes%2Fpve1/qemu/100/config%0A",
		"https://pve1:8006/api2/png/version", "//host/api2/html/a%zz%2", "/api2/json", "/api2/jsonp/version", "/pve2/x.js", "a:/api2/json/%25%3F%23",
	} {
		f.Add(target)
	}
	f.Fuzz(func(t *testing.T, target string) {
		call, isAPI := ParseCall(target)
		if theirs, _ := pvesim.ReadRequest(http.MethodGet, target, "", nil); theirs.Route != "" {
			require.True(t, isAPI)
			require.EqualValues(t, theirs.Format, call.Format)
			require.Equal(t, strings.FieldsFunc(theirs.Path, func(r rune) bool { return r == '/' }), call.Path)
		}
		if isAPI {
			again, ok := ParseCall(call.Target())
			require.True(t, ok)
			call.Format = JSON
			require.Equal(t, call, again)
		}
	})
}

func FuzzParseParams(f *testing.F) {
	f.Add("newid=200;name=a+b&_dc=1", "", []byte("newid=300&full=1"))
	f.Add("name", "application/x-www-form-urlencoded; charset=utf-8", []byte("new%69d=2%30%30=x&name=a&full=1&full=0"))
	f.Add("", "application/json", []byte(`{"newid":3.1e2,"full":true,"name":null,"pool":["a"]}`))
	f.Add("", "application/json", []byte(` {"new\u0069d":"2\u00300", "":"\\", "name":"\"}\ud83d\ude00", "pool":{"newid":1}} `))
	f.Add("newid&newid=200", "0", []byte("0"))
	f.Add("", "application/json,x", []byte(`{"newid":"200\n","bwlimit":1234567890123456789}`))
	f.Fuzz(func(t *testing.T, query, contentType string, body []byte) {
		ours, err := ParseParams(query, contentType, body)
		theirs, _ := pvesim.ReadRequest(http.MethodPost, "/api2/json/pools?"+query, contentType, body)
		if theirs.Params == nil || strings.Contains(query, "#") { // ParseCall cuts a fragment off.
			return
		}
		if err != nil && strings.Contains(strings.ToLower(string(body)), `\ud`) { // Proxmox refuses half a surrogate pair, and the simulator does not.
			return
		}
		require.NoError(t, err)
		// The two read these names differently, and no call has them.
		odd := func(name, _ string) bool {
			return name == "" || name == "0" || strings.ContainsRune(name, utf8.RuneError)
		}
		maps.DeleteFunc(ours, odd)
		maps.DeleteFunc(theirs.Params, odd)
		newid, _ := ParseVMID(ours["newid"])
		require.Equal(t, theirs.NewID, newid)
		for name, value := range theirs.Params {
			require.True(t, ours.Has(name), name)
			// Bad UTF-8 and numbers too long to be exact name no guest, storage or pool.
			inexact := len(value) > 15 && strings.Trim(value, "-0123456789") == ""
			if utf8.ValidString(ours[name]) && !inexact {
				require.Equal(t, value, ours[name], name)
			}
		}
		for name, value := range ours {
			if !strings.HasPrefix(value, listMark) {
				require.Contains(t, theirs.Params, name)
			}
		}
	})
}

func FuzzParseUPID(f *testing.F) {
	f.Add("UPID:pve1:000003E9:00057E4A:6B2E2E85:qmclone:9000:root@pam!ci:")
	f.Add("UPID:a-b:407b3f27:100F1D331:6B2E2E85:imgdel::a@pve:")
	f.Add("UPID:pve1:000003E9:00057E4A:6B2E2E85:qmclone:9000:root@pam:\n")
	f.Add("UPID:-:FFFFFFFF:00000000:00000000:../..:%2F:\x00:")
	f.Fuzz(func(t *testing.T, text string) {
		upid, ok := ParseUPID(text)
		if !ok {
			require.Zero(t, upid)
			return
		}
		again, ok := ParseUPID(upid.String())
		require.True(t, ok)
		require.Equal(t, upid, again)
		require.Equal(t, UserOf(upid.Caller), upid.Task().User)

		// Whatever it holds, it stays one segment of a path.
		call, ok := ParseCall(apiPath("nodes", upid.Node, "tasks", upid.String(), "status"))
		require.True(t, ok)
		require.Equal(t, []string{"nodes", upid.Node, "tasks", upid.String(), "status"}, call.Path)
	})
}
