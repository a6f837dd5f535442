package dashboard_test

import (
	"net/http"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func TestAReleaseConfirmedAfterTheIDHasChangedHandsLeavesIt(t *testing.T) {
	testenv.Slow(t)
	for name, ask := range map[string]func(browser){
		"one":    func(b browser) { b.use(`[aria-label="Release 500"]`) },
		"ticked": func(b browser) { b.use(`[aria-label="Select 500"]`); b.use(`[data-action="selected"]`) },
		"range":  func(b browser) { b.focus("[name=range]"); b.press("500-599" + kb.Enter) },
	} {
		t.Run(name, func(t *testing.T) {
			r := rig.Start(t, rig.Options{})
			first, next := r.Root(rig.Capmox), r.Caller(r.Sim.AddToken("next@pve!t", false), rig.Capmox)
			r.Sim.Grant("next@pve", "/vms", "PVEVMAdmin", true)
			require.True(t, first.Check(500).OK())
			b := openAsAdmin(t, r, r.URL(0), desktop)
			b.use(`nav [data-tab="ids"]`)
			b.awaitText(".ids", "Release all that match")
			ask(b)
			b.awaitText("#confirm", "Release")

			require.True(t, first.Do(http.MethodPost, admin.Root+"ids/500/release", "").OK())
			require.True(t, next.Check(500).OK())
			b.confirm()
			b.awaitText("#toast:popover-open", "ID")
			require.False(t, first.Check(500).OK(), "the other's reservation was freed")
			b.awaitText("#toast:popover-open", "ID 500 was left alone: it has changed since it was shown, and is now held for next@pve!t")
		})
	}
}
