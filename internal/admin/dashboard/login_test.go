package dashboard_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func TestLoginByPasswordTokenOrTheWebUIsTicket(t *testing.T) {
	testenv.Slow(t)
	r := rig.Start(t, rig.Options{})
	r.Sim.AddUser("bob@pve", password)
	root := r.Root(rig.Ansible)
	require.Equal(t, "OK", root.Run(root.Clone(500, "&name=roots-own")))
	b := open(t, r, r.URL(0), r.TLS())

	b.logIn("bob", password) // The realm is still pam.
	b.awaitText("#login-error", "did not accept")
	b.save("login")
	evaluate[string](b, `document.querySelector("[name=realm]").value = "pve"`)
	b.logIn("bob", password)
	b.awaitText(".banner", "only your own work")
	require.NotContains(t, evaluate[string](b, "document.body.textContent"), "roots-own")
	b.do(chromedp.Reload())
	b.awaitText("#viewer", "bob@pve")

	ticket := evaluate[string](b, `JSON.parse(sessionStorage["pvegate-login"]).ticket`)
	evaluate[string](b, fmt.Sprintf(`document.cookie = "PVEAuthCookie=" + escape(%q) + "; path=/; secure"`, ticket))
	b.use("#log-out")
	b.awaitText("#use-web-login", "Continue as bob@pve")
	b.use("#use-web-login")
	b.awaitText("#board", "Health")

	r.Sim.ExpireTickets()
	b.awaitText("#login-error", "expired")

	b.use("#login summary") // The cookie, now stale, must not beat the token.
	b.focus("[name=token]")
	b.press(r.Sim.RootToken().ID + "=" + r.Sim.RootToken().Secret + kb.Enter)
	b.awaitText(".timeline", "roots-own")
	require.NotContains(t, evaluate[string](b, "JSON.stringify([sessionStorage, localStorage, location.href])"), r.Sim.RootToken().Secret)
}

// secondFactor stands before a replica, and challenges logins as Proxmox does
// those of accounts with a second factor, which the simulator lacks.
func secondFactor(t *testing.T, r *rig.Rig, factors map[string]string, answer string) *httptest.Server {
	replica, err := url.Parse(r.URL(0))
	require.NoError(t, err)
	next := httputil.NewSingleHostReverseProxy(replica)
	next.Transport = r.HTTP().Transport
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path != "/api2/json/access/ticket" {
			next.ServeHTTP(w, req)
			return
		}
		user := req.PostFormValue("username")
		half := "PVE:!tfa!" + url.QueryEscape(factors[user]) + ":6B2E0000::signature"
		switch {
		case !req.PostForm.Has("tfa-challenge"):
			data, _ := json.Marshal(map[string]any{"username": user, "ticket": half, "NeedTFA": 1})
			_, _ = w.Write(pve.Success(json.RawMessage(data)).Body)
		case req.PostFormValue("tfa-challenge") != half || req.PostFormValue("password") != answer:
			w.WriteHeader(http.StatusUnauthorized)
		default:
			form := url.Values{"username": {user}, "password": {password}}.Encode()
			req.Body, req.ContentLength = io.NopCloser(strings.NewReader(form)), int64(len(form))
			next.ServeHTTP(w, req)
		}
	}))
	t.Cleanup(server.Close)
	return server
}

func TestASecondFactorIsAskedForOrExplained(t *testing.T) {
	testenv.Slow(t)
	r := rig.Start(t, rig.Options{})
	r.Sim.AddUser("code@pve", password)
	server := secondFactor(t, r, map[string]string{"code@pve": `{"totp":true,"recovery":[]}`, "key@pve": `{"webauthn":{}}`}, "totp:123456")
	b := open(t, r, server.URL, server.Client().Transport.(*http.Transport).TLSClientConfig)

	b.logIn("key@pve", password)
	b.awaitText("#login-error", "needs a security key")
	for _, try := range [][3]string{{"000000", "#login-error", "did not accept"}, {"123 456", "#viewer", "code@pve"}} {
		b.logIn("code@pve", password)
		b.awaitText("#code-form", "second factor")
		b.awaitCount("[name=factor] option", 1)
		b.focus("[name=code]")
		b.press(try[0] + kb.Enter)
		b.awaitText(try[1], try[2])
	}
}
