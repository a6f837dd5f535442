package dashboard_test

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

const password = "correct horse"

// browser is a tab of a real Chromium. A script error or a breach of the page's policy fails the test.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func chromium(t *testing.T) string {
	return testenv.Program(t, "chromium", "chromium-browser", "google-chrome")
}

// open trusts the one key that base presents, and resolves no name.
func open(t *testing.T, r *rig.Rig, base string, trust *tls.Config) browser {
	conn, err := tls.Dial("tcp", strings.TrimPrefix(base, "https://"), trust)
	require.NoError(t, err)
	key := sha256.Sum256(conn.ConnectionState().PeerCertificates[0].RawSubjectPublicKeyInfo)
	conn.Close()

	// With no directory given, chromedp makes a fresh profile and removes it.
	allocator, stop := chromedp.NewExecAllocator(r.Ctx,
		chromedp.ExecPath(chromium(t)), chromedp.Headless, chromedp.DisableGPU, chromedp.NoFirstRun, chromedp.WindowSize(1280, 900),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-sync", true),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-dev-shm-usage", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("ignore-certificate-errors-spki-list", base64.StdEncoding.EncodeToString(key[:])))
	ctx, closeTab := chromedp.NewContext(allocator)
	messages := chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for m, err := range messages {
			if err == nil && (m.IsException() || m.Source == "security") {
				t.Errorf("the page reported: %s", m)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		stop()
		listening.Wait()
	})
	b := browser{t, ctx}
	b.do(chromedp.Navigate(base + "/pvegate"))
	return b
}

// openAsAdmin logs in with a password, as a user who may do everything.
func openAsAdmin(t *testing.T, r *rig.Rig) browser {
	r.Sim.AddUser("alice@pve", password)
	r.Sim.Grant("alice@pve", "/", "Administrator", true)
	b := open(t, r, r.URL(0), r.TLS())
	b.logIn("alice@pve", password)
	b.awaitText("#board", "Health")
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

func evaluate[T any](b browser, expression string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	require.NoError(b.t, err, expression)
	return value
}

// await asks again and again from outside: a poll inside the page would need eval, which its policy forbids.
func (b browser) await(format string, args ...any) {
	b.t.Helper()
	condition, giveUp := fmt.Sprintf(format, args...), time.After(45*time.Second)
	for !evaluate[bool](b, "Boolean("+condition+")") {
		select {
		case <-time.After(rig.PollEvery):
		case <-giveUp:
			require.FailNow(b.t, "never true: "+condition, evaluate[string](b, "document.body.innerText"))
		}
	}
}

func (b browser) awaitText(selector, text string) {
	b.t.Helper()
	b.await(`[...document.querySelectorAll(%q)].some(e => e.checkVisibility() && e.innerText.includes(%q))`, selector, text)
}

func (b browser) awaitCount(selector string, n int) {
	b.t.Helper()
	b.await(`document.querySelectorAll(%q).length === %d`, selector, n)
}

func (b browser) focus(selector string) {
	b.t.Helper()
	b.await(`document.querySelector(%[1]q)?.focus() ?? document.activeElement === document.querySelector(%[1]q)`, selector)
}

func (b browser) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// use works a control by keyboard.
func (b browser) use(selector string) {
	b.t.Helper()
	b.focus(selector)
	b.press(kb.Enter)
}

// confirm moves from the safe choice to the other.
func (b browser) confirm() {
	b.t.Helper()
	b.await(`document.activeElement.value === "no"`)
	b.press(kb.Tab + kb.Enter)
}

// search uses the shortcut. chromedp types its key too, which a real keyboard would not.
func (b browser) search(query string) {
	b.t.Helper()
	b.press("/" + kb.Backspace + query + kb.Enter)
}

func (b browser) logIn(user, password string) {
	b.t.Helper()
	b.focus("[name=username]")
	evaluate[bool](b, `!document.activeElement.select()`)
	b.press(user + kb.Tab + password + kb.Enter)
}
