package dashboard_test

import (
	"context"
	"fmt"
	"os"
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

// A screen is a size of window. A phone's controls are tapped, and a desktop's worked by keyboard.
type screen struct {
	name          string
	width, height int64
}

var desktop, phone = screen{"desktop", 1280, 900}, screen{"phone", 360, 740}

func onBothScreens(t *testing.T, test func(*testing.T, screen)) {
	testenv.Slow(t)
	for _, s := range []screen{desktop, phone} {
		t.Run(s.name, func(t *testing.T) { test(t, s) })
	}
}

// browser is a tab of a real Chromium. A script error or a breach of the page's policy fails the test.
type browser struct {
	t   *testing.T
	ctx context.Context
	screen
}

// process is the one Chromium, which is slow to start. Each test has a private window of it.
var process struct {
	ctx  context.Context
	stop func()
}

func TestMain(m *testing.M) {
	m.Run()
	if process.stop != nil {
		process.stop()
	}
}

// chromium can reach this machine alone, where each test's server has a certificate of its own making.
func chromium(t *testing.T) context.Context {
	program := testenv.Program(t, "chromium", "chromium-browser", "google-chrome")
	if process.ctx == nil {
		// With no directory given, chromedp makes a fresh profile and removes it.
		allocator, stop := chromedp.NewExecAllocator(context.Background(),
			chromedp.ExecPath(program), chromedp.Headless, chromedp.DisableGPU, chromedp.NoFirstRun, chromedp.WSURLReadTimeout(time.Minute),
			chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-sync", true),
			chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
			chromedp.Flag("disable-dev-shm-usage", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
			chromedp.IgnoreCertErrors)
		ctx, quit := chromedp.NewContext(allocator)
		process.ctx, process.stop = ctx, func() { quit(); stop() }
	}
	require.NoError(t, chromedp.Do(process.ctx))
	return process.ctx
}

func open(t *testing.T, r *rig.Rig, base string, s screen) browser {
	ctx, closeTab := chromedp.NewContext(chromium(t), chromedp.WithNewBrowserContext())
	context.AfterFunc(r.Ctx, closeTab)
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
		listening.Wait()
	})
	b := browser{t, ctx, s}
	b.do(chromedp.EmulateViewport(s.width, s.height), chromedp.Navigate(base+"/pvegate"))
	return b
}

// openAsAdmin logs in with a password, as a user who may do everything.
func openAsAdmin(t *testing.T, r *rig.Rig, base string, s screen) browser {
	r.Sim.AddUser("alice@pve", password)
	r.Sim.Grant("alice@pve", "/", "Administrator", true)
	b := open(t, r, base, s)
	b.logIn("alice@pve", password)
	b.awaitText("#page", "Health")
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
		case <-time.After(3 * rig.PollEvery):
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

// use works a control. A tap needs it to be on the screen, with nothing above it.
func (b browser) use(selector string) {
	b.t.Helper()
	b.focus(selector)
	if b.screen == desktop {
		b.press(kb.Enter)
		return
	}
	b.await(`(e => {
		e.scrollIntoView({block: "center"});
		const box = e.getClientRects()[0];
		return e.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2)) && !e.click();
	})(document.querySelector(%q))`, selector)
}

// visit goes to an address, as from a bookmark.
func (b browser) visit(address string) {
	b.t.Helper()
	b.await(`location.hash = %q`, address)
}

func (b browser) back() {
	b.t.Helper()
	b.await(`!history.back()`)
}

// confirm agrees to a question, which must have begun on the safe choice.
func (b browser) confirm() {
	b.t.Helper()
	b.await(`document.activeElement.value === "no"`)
	b.use("#confirm-yes")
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
