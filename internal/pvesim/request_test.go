package pvesim_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

const (
	jsonType = "application/json"
	clone    = "/api2/json" + clonePath
	invalid  = "400 Parameter verification failed."
	denied   = "403 Permission check failed"
)

type spelling struct{ target, contentType, body string }

func TestEverySpellingOfACloneMakesTheSameGuest(t *testing.T) {
	c := start(t)
	for name, s := range map[string]spelling{
		"form":                    {clone, form, "newid=310"},
		"no content type":         {clone, "", "newid=310"},
		"form with charset":       {clone, form + "; charset=UTF-8", "newid=310"},
		"query only":              {clone + "?newid=310", "", ""},
		"query beats body":        {clone + "?newid=310", form, "newid=311&newid=312"},
		"query beats JSON":        {clone + "?newid=310", jsonType, `{"newid":311}`},
		"semicolon":               {clone, form, "name=a;newid=310"},
		"trailing separator":      {clone, form, "newid=310&"},
		"second equals sign":      {clone, form, "newid=310=more"},
		"escaped key and digits":  {clone, form, "n%65wid=%331%30"},
		"broken escape":           {clone, form, "newid=310&description=5%zz"},
		"bare key first":          {clone, form, "newid&newid=310"},
		"path values repeated":    {clone, form, "newid=310&vmid=9000&node=pve1"},
		"largest body":            {clone, form, "newid=310&_dc=" + strings.Repeat("x", 512<<10-14)},
		"JSON string":             {clone, jsonType, `{"newid":"310"}`},
		"JSON decimal":            {clone, jsonType, `{"newid":310.0}`},
		"JSON exponent":           {clone, jsonType, `{"newid":3.1e2}`},
		"JSON last key wins":      {clone, jsonType, `{"newid":311,"newid":310}`},
		"JSON null and true":      {clone, jsonType, `{"newid":310,"storage":null,"full":true}`},
		"JSON type in a list":     {clone, jsonType + ", text/plain", `{"newid":310}`},
		"doubled slashes":         {"/api2//json//nodes//pve1/qemu/9000//clone/", form, "newid=310"},
		"escaped slashes":         {"/%61pi2/json/nodes%2Fpve1%2fqemu%2F%39000%2Fclone", form, "newid=310"},
		"final newline":           {clone + "%0A", form, "newid=310"},
		"fragment":                {clone + "#?newid=311", form, "newid=310"},
		"authority":               {"//other" + clone, form, "newid=310"},
		"localhost":               {"/api2/json/nodes/localhost/qemu/9000/clone", form, "newid=310"},
		"extjs":                   {"/api2/extjs" + clonePath, form, "newid=310"},
		"html":                    {"/api2/html" + clonePath, form, "newid=310"},
		"htmljs":                  {"/api2/htmljs" + clonePath, form, "newid=310"},
		"png":                     {"/api2/png" + clonePath, form, "newid=310"},
		"spiceconfig":             {"/api2/spiceconfig" + clonePath, form, "newid=310"},
		"odd type without a body": {clone + "?newid=310", "text/plain", ""},
	} {
		call, err := pvesim.ReadRequest("POST", s.target, s.contentType, []byte(s.body))
		require.NoError(t, err, name)
		require.True(t, call.Is(pvesim.RouteClone), name)
		require.Equal(t, []int{9000, 310}, []int{call.VMID, call.NewID}, name)

		require.Equal(t, "200 OK", c.raw("POST", s.target, s.contentType, s.body).status, name)
		require.NoError(t, c.WaitIdle(c.ctx))
		require.Len(t, c.Created(), 1, name)
		c.RemoveGuest(310)
	}
}

func TestMalformedClonesAreRefused(t *testing.T) {
	c := start(t)
	for _, test := range []struct {
		spelling
		status, detail string
	}{
		{spelling{clone, form, "name=a"}, invalid, `"newid":"property is missing`},
		{spelling{clone, form, "newid=0310"}, invalid, "does not look like a valid VM ID"},
		{spelling{clone, form, "newid=1000000000"}, invalid, "does not look like a valid VM ID"},
		{spelling{clone, form, "newid=3e2"}, invalid, "type check ('integer') failed - got '3e2'"},
		{spelling{clone, form, "newid=310&full=true"}, invalid, "type check ('boolean') failed - got 'true'"},
		{spelling{clone, form, "newid=310&full="}, invalid, "type check ('boolean') failed - got ''"},
		{spelling{clone, form, "newid=310&colour=red"}, invalid, `"colour":"property is not defined`},
		{spelling{clone, form, "newid=310&&name=a"}, invalid, `"_root":"property is not defined`},
		{spelling{clone, form, "newid=310&vmid=9001"}, invalid, "duplicate parameter"},
		{spelling{clone + "?newid", form, "newid=310"}, invalid, `"newid":"property is missing`},
		{spelling{clone, "", `{"newid":310}`}, invalid, "property is not defined"},
		{spelling{clone, jsonType, `{"newid":310.5}`}, invalid, "got '310.5'"},
		{spelling{clone, jsonType, `{"newid":"310.0"}`}, invalid, "got '310.0'"},
		{spelling{clone, jsonType, `{"NewID":310}`}, invalid, `"NewID":"property is not defined`},
		// A token's permissions are checked first, on a path made from the raw value.
		{spelling{clone, form, "newid=310&newid=310"}, denied, ""},
		{spelling{clone, form, "newid=+310"}, denied, ""},
		{spelling{clone, jsonType, `{"newid":[310]}`}, denied, ""},
		{spelling{clone, jsonType, `[]`}, "500 Not a HASH reference", ""},
		{spelling{clone, jsonType, `{"newid":`}, "500 malformed JSON string", "offset 9"},
		{spelling{clone + "?newid=310", jsonType, ""}, "500 malformed JSON string", "offset 0"},
		{spelling{clone, "Application/JSON", `{"newid":310}`}, "506 upload 'Content-Type 'Application/JSON' not implemented", ""},
		{spelling{clone, form, "newid=310&_dc=" + strings.Repeat("x", 512<<10-13)}, "501 for data too large", ""},
		{spelling{"https://pve" + clone, form, "newid=310"}, "400 invalid proxy uri", ""},
		{spelling{"/" + clone, form, "newid=310"}, "500 no such file '/json" + clonePath + "'", ""},
		{spelling{clone + ";a", form, "newid=310"}, "501 Method 'POST " + clonePath + ";a' not implemented", ""},
		{spelling{"/api2/json" + vms + "1/../9000/clone", form, "newid=310"}, "501 Method 'POST", ""},
		{spelling{"/api2/json" + vms + "9000/%2563lone", form, "newid=310"}, "501 Method 'POST " + vms + "9000/%63lone'", ""},
		{spelling{"/api2/json" + vms + "9000%0A/clone", form, "newid=310"}, "501 no such uri", ""},
		{spelling{"/api2/json" + vms + "09000/clone", form, "newid=310"}, invalid, `"vmid":"invalid format`},
		{spelling{"/api2/text" + clonePath, form, "newid=310"}, "501 no formatter for uri " + clonePath + ", text", ""},
	} {
		a := c.raw("POST", test.target, test.contentType, test.body)
		require.True(t, strings.HasPrefix(a.status, test.status), "%s: %s", test.target, a.status)
		require.Contains(t, a.body, test.detail)
		_, err := pvesim.ReadRequest("POST", test.target, test.contentType, []byte(test.body))
		require.Error(t, err, test.target)
	}
	require.Empty(t, c.Tasks())
}

func TestClonesThatCannotWork(t *testing.T) {
	c := start(t)
	c.AddGuest(pvesim.Guest{VMID: 200, Config: map[string]string{"scsi0": "local:1"}})
	for request, status := range map[string]string{
		vms + "9000/clone?newid=200":                       "500 unable to create VM 200: config file already exists",
		vms + "777/clone?newid=310":                        "500 unable to find configuration file for VM 777 on node 'pve1'",
		vms + "200/clone?newid=310&full=0":                 "500 Linked clone feature is not supported for 'local:200/vm-200-disk-0.qcow2' (scsi0)",
		vms + "9000/clone?newid=310&storage=local":         "500 parameter 'storage' not allowed for linked clones",
		vms + "9000/clone?newid=310&full=1&storage=absent": "500 storage 'absent' does not exist",
		vms + "9000/clone?newid=310&target=absent":         "500 no such cluster node 'absent'",
		vms + "9000/clone?newid=310&target=pve2":           "500 can't clone VM to node 'pve2' (VM uses local storage)",
		vms + "9000/clone?newid=310&pool=absent":           denied + " (pool 'absent' does not exist)",
		"/nodes/PVE1/qemu/9000/clone?newid=310":            "596 error:0A000086:SSL routines::certificate verify failed",
	} {
		require.Equal(t, status, c.call("POST", request, "").status)
	}
	require.Contains(t, c.run("POST", clonePath, "newid=310%0A").ExitStatus, "clone failed: unable to parse")
	require.Empty(t, c.Created())
}

func TestEnvelopes(t *testing.T) {
	c := start(t)
	const taken = `"errors":{"vmid":"VM 9000 already exists"}`
	const message = `"message":"Parameter verification failed.\n"`
	for target, want := range map[string][2]string{
		"/api2/json/cluster/nextid":            {"200 OK", `{"data":"100"}`},
		"/api2/json/cluster/nextid?vmid":       {"200 OK", `{"data":"100"}`},
		"/api2/json/cluster/nextid?vmid=105":   {"200 OK", `{"data":"105"}`},
		"/api2/json/cluster/nextid?vmid=9000":  {invalid, `{"data":null,` + taken + `,` + message + `}`},
		"/api2/extjs/cluster/nextid":           {"200 OK", `{"data":"100","success":1}`},
		"/api2/extjs/cluster/nextid?vmid=9000": {"200 OK", `{"data":null,` + taken + `,` + message + `,"status":"400","success":0}`},
		"/api2/htmljs/cluster/nextid":          {"200 OK", `{&quot;data&quot;:&quot;100&quot;,&quot;success&quot;:1}`},
		"/api2/png/cluster/nextid":             {"200 OK", ""},
	} {
		a := c.raw("GET", target, "", "")
		require.Equal(t, want, [2]string{a.status, a.body}, target)
	}

	c.call("PUT", "/cluster/options", "next-id=lower%3D9000,upper%3D9002")
	require.Equal(t, "500 unable to get any free VMID in range [9000, 9002]", c.call("GET", "/cluster/nextid", "").status)
	require.Equal(t, "105", data[string](t, c.call("GET", "/cluster/nextid?vmid=105", "")))
	require.Contains(t, c.call("GET", "/cluster/options", "").body, `"next-id":{"lower":"9000","upper":"9002"}`)
	require.NotContains(t, c.as(c.BlindToken()).call("GET", "/cluster/options", "").body, "next-id")
}

func TestOldProxmox(t *testing.T) {
	c := start(t, func(cfg *pvesim.Config) { cfg.Old = true })
	a := c.call("POST", clonePath, "newid=9001")
	require.Equal(t, "500 unable to create VM 9001: config file already exists", a.status)
	require.JSONEq(t, `{"data":null}`, a.body)

	log := strings.Join(c.ok("POST", clonePath, "newid=100&full=1").Log, "\n")
	require.Contains(t, log, "transferred 0.0 B")
	require.NotContains(t, log, "creating a clone")
	require.NotContains(t, log, "allocated target volume")
}

func FuzzReadRequest(f *testing.F) {
	f.Add(clone+"?a;b=%", form, "newid=310")
	f.Add("x://y/api2/json/nodes/a/storage/b/content/c/d%0A", jsonType, `{"a":[1],"b":1e400}`)
	f.Fuzz(func(t *testing.T, target, contentType, body string) {
		call, err := pvesim.ReadRequest("POST", target, contentType, []byte(body))
		if err != nil {
			var refusal *pvesim.Refusal
			require.ErrorAs(t, err, &refusal)
		} else if call.Is(pvesim.RouteClone) {
			require.GreaterOrEqual(t, min(call.VMID, call.NewID), 100)
		}
	})
}
