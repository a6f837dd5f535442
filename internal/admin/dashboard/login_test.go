package dashboard_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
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

func TestASecondFactorIsAskedForOnceOrExplained(t *testing.T) {
	testenv.Slow(t)
	r := rig.Start(t, rig.Options{})
	for user, offer := range map[string]string{"code@pve": `{"totp":true,"recovery":[]}`, "key@pve": `{"webauthn":{}}`} {
		r.Sim.AddUser(user, password)
		r.Sim.RequireSecondFactor(user, pvesim.SecondFactor{Offer: offer, Answer: "totp:123456"})
	}
	b := open(t, r, r.URL(0), phone)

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

	b.ageLogin()
	b.await(`JSON.parse(sessionStorage["pvegate-login"]).issued > 0`)
	b.do(chromedp.Reload())
	b.awaitText("#page", "Health")
}

func TestALoginThatProxmoxCannotUseSaysWhy(t *testing.T) {
	testenv.Slow(t)
	r := rig.Start(t, rig.Options{})
	r.Sim.AddUser("50%25@pve", password)
	b := open(t, r, r.URL(0), desktop)
	b.logIn(strings.Repeat("x", 64), password)
	b.awaitText("#login-error", "Username: value may only be 64 characters long.")
	b.logIn("50%25@pve", password)
	b.awaitText("#login-error", "refused its own ticket")
}
