package dashboard_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/gateway"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// ageLogin reloads the page with a login that is due for renewal.
func (b browser) ageLogin() {
	b.t.Helper()
	b.await(`sessionStorage["pvegate-login"] = JSON.stringify({...JSON.parse(sessionStorage["pvegate-login"]), issued: 0})`)
	b.do(chromedp.Reload())
}

func TestAProxmoxThatIsDownIsNamedThoughTheLoginIsDueForRenewal(t *testing.T) {
	testenv.Slow(t)
	r := rig.Start(t, rig.Options{})
	r.Sim.AddUser("bob@pve", password) // He lacks privileges, so each refresh has to ask Proxmox.
	b := open(t, r, r.URL(0), desktop)
	b.logIn("bob@pve", password)
	b.awaitText("#page", "Health")

	thaw := make(chan struct{})
	remove := r.Sim.OnRequest(func(pvesim.Request) pvesim.Fault { <-thaw; return pvesim.Pass })
	b.awaitText("#alarms", "is waiting for Proxmox")
	close(thaw)
	remove()
	b.awaitCount("#alarms p", 0)

	r.Sim.Close()
	b.ageLogin()
	b.await(`document.querySelector("#alarms").innerText`)
	require.Contains(t, evaluate[string](b, `document.querySelector("#alarms").innerText`), "Proxmox")
}

func TestAStopIsAnnouncedWithWhatItWaitsFor(t *testing.T) {
	testenv.Slow(t)
	r := rig.Start(t, rig.Options{})
	r.Gates[0].Close()
	settings := r.Settings()
	settings.StopWait = time.Minute
	g, err := gateway.Start(t.Context(), gateway.Options{Settings: settings, Log: zerolog.Nop(), QuietAfter: time.Nanosecond})
	require.NoError(t, err)
	r.Gates[0] = g
	b, c, finish := openAsAdmin(t, r, r.URL(0), desktop), r.Root(rig.Terraform), r.Sim.HoldCopies("")
	c.Data(c.Clone(500, ""))
	stopped := make(chan error)
	go func() { stopped <- g.Stop(false) }()
	b.awaitText("#notices", "Stopping: pvegate is waiting for 1 job of root@pam!root to finish. It stops by")
	finish()
	require.NoError(t, <-stopped)
}

func TestANewStoragesQueueIsTimedByItsFirstCopies(t *testing.T) {
	testenv.Slow(t)
	r := rig.Start(t, rig.Options{YAML: answerAtOnce})
	b, c := openAsAdmin(t, r, r.URL(0), desktop), r.Root(rig.Capmox)
	r.Sim.UpdateTimings(func(t *pvesim.Timings) { t.Allocate, t.Copy = time.Second, time.Minute })
	for vmid := 500; vmid < 540; vmid++ {
		c.Data(c.Clone(vmid, fmt.Sprint("&name=first-", vmid)))
	}
	b.awaitText(".job.queued", "starts in ~")
	b.awaitText(".tile", "empty in ~")
	require.Empty(t, c.Overview().Recent, "no copy has ended")
}

func TestWatchModeLeadsToItsReportAndThatToTheHistory(t *testing.T) {
	testenv.Slow(t)
	r := rig.Start(t, rig.Options{YAML: "mode: watch\n"})
	root := r.Root(rig.Terraform)
	r.Sim.TimeOutAllocations("local-lvm", 1)
	require.NotEqual(t, "OK", root.Run(root.Clone(200, "&name=web-1")))
	b := openAsAdmin(t, r, r.URL(0), desktop)
	b.awaitText("#notices", "Watch mode")
	b.use("#notices a")
	b.awaitText("#page", "1 call timed out on the lock of pve1/local-lvm")
	b.awaitText("#page .job", r.Sim.RootToken().ID)
	b.use("#page .to-job")
	b.awaitText("#page", "POST /nodes/pve1/qemu/9000/clone")
}
