package dashboard_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

var screenshots = flag.String("screenshots", "", "directory in which to save pictures of the dashboard")

// busyCluster has finished, running and queued clones on two storages, and a finding.
func busyCluster(t *testing.T) *rig.Rig {
	r := rig.Start(t, rig.Options{
		Sim: pvesim.Config{Nodes: []string{"pve1", "pve2"}}, Tune: patient,
		YAML: "{copies: [local-lvm=2, shared=1], callers: {capi@pve: {answer-after: 1ms}, root@pam: {answer-after: 1ms}}}",
	})
	token := r.Sim.AddToken("capi@pve!prod", false)
	r.Sim.Grant("capi@pve", "/", "Administrator", true)
	r.Sim.UpdateTimings(func(t *pvesim.Timings) { t.Allocate, t.Copy = 300*time.Millisecond, 1500*time.Millisecond })
	capmox, ansible := r.Caller(token, rig.Capmox), r.Root(rig.Ansible)
	begin := r.Sim.HoldTasks("")
	r.Sim.TimeOutAllocations("local-lvm", 1)
	for i := range 9 {
		capmox.Data(capmox.Clone(201+i, fmt.Sprint("&name=prod-worker-", i+1)))
	}
	for i := range 4 {
		ansible.Data(ansible.Clone(301+i, fmt.Sprint("&storage=shared&name=ci-runner-", i+1)))
	}
	r.Sim.AddGuest(pvesim.Guest{VMID: 302, Name: "by-hand"})
	begin()
	_ = ansible.Clone(201, "")
	_ = ansible.Get("cluster/nextid")
	_ = capmox.Get("cluster/nextid")
	r.AwaitEvents(finding.Raised, 1)
	r.AwaitEvents(event.JobDone, 3)
	r.Sim.UpdateTimings(func(t *pvesim.Timings) { t.Copy = 45 * time.Second })
	r.Await("the slow copies can be timed", func(v core.View) bool {
		started := slices.Collect(v.Started())
		return len(started) > 1 && !slices.ContainsFunc(started, func(j *job.Job) bool { return j.Attempt.Percent < 10 || v.Now.Sub(j.Attempt.Sent) < 4*time.Second })
	})
	return r
}

// look checks that nothing is wider than the window, that no text is cut, and that a finger can hit
// each control on a phone. It may also save a picture.
func (b browser) look(name string) {
	b.t.Helper()
	require.Empty(b.t, evaluate[[]string](b, `[...document.querySelectorAll("html, body :not(svg, svg *, input, select)")]
		.filter(e => e.checkVisibility() && e.clientWidth > 0 && e.scrollWidth > e.clientWidth + 1).map(e => e.cloneNode().outerHTML)`), name)
	if b.screen == phone {
		require.Empty(b.t, evaluate[[]string](b, `[...document.querySelectorAll("a, button, input, select, summary")]
			.filter(e => e.checkVisibility() && Math.min(e.offsetWidth, e.offsetHeight) < 44).map(e => e.outerHTML)`), name)
	}
	if *screenshots != "" {
		shoot := chromedp.CaptureScreenshot()
		if strings.HasPrefix(name, "board") {
			shoot = chromedp.FullScreenshot(100)
		}
		picture, err := chromedp.Run(b.ctx, shoot)
		require.NoError(b.t, err)
		require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+b.name+".png"), picture, 0o644))
	}
}

func TestABusyBoardFitsBothScreensAndHasBothThemes(t *testing.T) {
	testenv.Slow(t)
	chromium(t)
	r := busyCluster(t)
	b := openAsAdmin(t, r, r.URL(0), desktop)
	b.awaitText(".finding", "ID 302 was taken")
	b.awaitText(".job.queued", "starts in ~")
	b.awaitText(".tile", "empty in ~")
	b.await(`document.querySelector("progress")?.value >= 10`)
	b.look("board")

	const background = `getComputedStyle(document.body).backgroundColor`
	light := evaluate[string](b, background)
	b.use("#theme")
	require.NotEqual(t, light, evaluate[string](b, background))

	require.NoError(t, r.Gates[0].Ledger.Do(r.Ctx, func(tx *core.Tx) {
		for vmid := 201; vmid <= 207; vmid++ {
			title := fmt.Sprintf(`VM %d "prod-worker-%d" was cloned and never configured`, vmid, vmid-200)
			finding.Raise(tx, finding.Finding{
				Kind: finding.Unconfigured, Subject: fmt.Sprint(vmid), VMID: vmid, Caller: "capi@pve!prod", Title: title, Cause: "An earlier call failed.", Cure: "Delete the Machine.",
			}, time.Hour)
		}
	}))
	for _, b.screen = range []screen{desktop, phone} {
		b.do(chromedp.EmulateViewport(b.width, b.height))
		b.awaitText(".abandoned", "and 2 more")
		b.look("board-dark")
		b.use(".abandoned .more a")
		b.awaitCount(".finding", 7)
		b.use(`.finding [href="#/guest/201"]`)
		b.awaitText(".entries", "Clone of 9000")
		b.awaitText(".finding", "Delete the Machine")
		b.look("guest")
		b.use(`nav [data-tab="board"]`)
	}
}
