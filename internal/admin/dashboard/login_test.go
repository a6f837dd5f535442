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
	b := open(t, r, r.URL(0), desktop)

	b.logIn("bob", password) // The realm is still pam.
	b.awaitText("#login-error", "did not accept that login as bob@pam. Check the password, and that pam is the account's realm")
	b.look("login")
	evaluate[string](b, `document.querySelector("[name=realm]").value = "pve"`)
	b.logIn("bob", password)
	b.awaitText(".banner", "only your own work")
	require.NotContains(t, evaluate[string](b, "document.body.textContent"), "roots-own")
	b.do(chromedp.Reload())
	b.awaitText("#viewer", "bob@pve")

	ticket := evaluate[string](b, `JSON.parse(sessionStorage["pvegate-login"]).ticket`)
	evaluate[string](b, fmt.Sprintf(`document.cookie = "PVEAuthCookie=" + escape(%q) + "; path=/; secure"`, ticket))
	b.search("my-secret-project")
	b.awaitText("#page", "Nothing in the history matches")
	b.use("#log-out")
	b.awaitText("#login", "Log in")
	left := evaluate[string](b, `[document.title, location.href, document.forms.search.q.value, document.querySelector("#app").textContent].join()`)
	require.NotRegexp(t, "secret|bob", left)
	b.awaitText("#use-web-login", "Continue as bob@pve")
	b.use("#use-web-login")
	b.awaitText("#page", "Health")

	b.visit("#/guest/500")
	r.Sim.ExpireTickets()
	b.awaitText("#login-error", "expired")

	b.use("#login summary") // The cookie, now stale, must not beat the token.
	b.focus("[name=token]")
	b.press(r.Sim.RootToken().ID + "=" + r.Sim.RootToken().Secret + kb.Enter)
	b.awaitText(".entries", "roots-own") // The address has outlasted the login.
	require.NotContains(t, evaluate[string](b, "JSON.stringify([sessionStorage, localStorage, location.href])"), r.Sim.RootToken().Secret)

	b.do(chromedp.Reload())
	b.awaitText("#login-error", "does not keep an API token")
	b.await(`document.activeElement.name === "token" && document.querySelector("[name=realm]").value === "pve"`)
}

// before puts a handler between the browser and the first replica.
func before(t *testing.T, r *rig.Rig, handle func(w http.ResponseWriter, req *http.Request, next http.Handler)) *httptest.Server {
	replica, err := url.Parse(r.URL(0))
	require.NoError(t, err)
	next := httputil.NewSingleHostReverseProxy(replica)
	next.Transport = r.HTTP().Transport
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { handle(w, req, next) }))
	t.Cleanup(server.Close)
	return server
}

// secondFactor challenges logins as Proxmox does
// those of accounts with a second factor, which the simulator lacks.
func secondFactor(t *testing.T, r *rig.Rig, factors map[string]string, answer string) *httptest.Server {
	return before(t, r, func(w http.ResponseWriter, req *http.Request, next http.Handler) {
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
	})
}

func TestASecondFactorIsAskedForOrExplained(t *testing.T) {
	testenv.Slow(t)
	r := rig.Start(t, rig.Options{})
	r.Sim.AddUser("code@pve", password)
	server := secondFactor(t, r, map[string]string{"code@pve": `{"totp":true,"recovery":[]}`, "key@pve": `{"webauthn":{}}`}, "totp:123456")
	b := open(t, r, server.URL, phone)

	b.logIn("key@pve", password)
	b.awaitText("#login-error", "needs a security key")
	b.logIn("code@pve", password)
	b.awaitText("#code-form", "second factor")
	b.awaitCount("[name=factor] option", 1)
	b.press("000000" + kb.Enter)
	b.awaitText("#login-error", "did not accept that code")
	b.look("second-factor")
	b.press("123 456" + kb.Enter) // The password is not asked for again.
	b.awaitText("#page", "Health")
}
