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
	r.AwaitEvents(core.FindingRaised, 1)
	r.AwaitEvents(core.JobDone, 3)
	t.Cleanup(r.Sim.HoldCopies(""))
	return r
}

// showProgress moves the held copies along. The simulator logs only 0 and 100 percent.
func showProgress(t *testing.T, r *rig.Rig) {
	copying := func(v core.View) []*core.Job {
		return slices.DeleteFunc(slices.Collect(v.Started()), func(j *core.Job) bool {
			return len(j.Log) == 0 || !strings.Contains(j.Log[len(j.Log)-1], "(0.00%)")
		})
	}
	r.Await("all started jobs copy", func(v core.View) bool {
		return len(copying(v)) > 0 && len(copying(v)) == len(slices.Collect(v.Started()))
	})
	require.NoError(t, r.Gates[0].Ledger.Do(r.Ctx, func(tx *core.Tx) {
		for _, j := range copying(tx.View) {
			tx.Saw(j.Run(), core.Progress{Copying: true, Percent: float64(90 - j.VMID*37%70)})
		}
	}))
}

func (b browser) save(name string) {
	if *screenshots != "" {
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		require.NoError(b.t, err)
		require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644))
	}
}

func TestABusyBoardFitsAPhoneAndHasBothThemes(t *testing.T) {
	testenv.Slow(t)
	chromium(t)
	r := busyCluster(t)
	b := openAsAdmin(t, r)
	b.awaitText(".finding", "ID 302 was taken")
	b.awaitText(".job.queued", "starts in ~")
	showProgress(t, r)
	b.await(`document.querySelector("progress")?.value > 0`)
	b.save("light")

	const background = `getComputedStyle(document.body).backgroundColor`
	before := evaluate[string](b, background)
	b.use("#theme")
	require.NotEqual(t, before, evaluate[string](b, background))
	b.save("dark")
	b.use("#theme")

	b.do(chromedp.EmulateViewport(360, 740, chromedp.EmulateMobile))
	require.Equal(t, 360, evaluate[int](b, "document.documentElement.scrollWidth"))
	b.save("phone")
	b.do(chromedp.EmulateViewport(1280, 800))
	b.use(".timeline button")
	b.awaitText("#detail", "Task ID")
	b.save("job")
}
