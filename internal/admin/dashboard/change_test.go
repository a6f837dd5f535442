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

// heldQueue has n jobs, from VMID 1000 up, behind a clone to 500 that never ends.
func heldQueue(t *testing.T, n int) (*rig.Rig, rig.Caller) {
	testenv.Slow(t)
	r := rig.Start(t, rig.Options{Tune: patient})
	t.Cleanup(r.Sim.HoldAllocations(""))
	capmox := r.Root(rig.Capmox)
	capmox.Data(capmox.Clone(500, ""))
	enqueue(t, r, 1000, n, "node-")
	return r, capmox
}

func TestTicksSurviveTheirRowsMovingToAnotherPage(t *testing.T) {
	r, root := heldQueue(t, 60)
	b := openAsAdmin(t, r, r.URL(0), desktop)
	b.visit("#/queue?page=2")
	for _, vmid := range []string{"1050", "1051", "1059"} {
		b.use(`[aria-label^="Select ` + vmid + `"]`)
	}
	for _, id := range []string{"1000", "1001", "1002", "1051"} {
		require.True(t, root.Do(http.MethodPost, admin.Root+"jobs/"+id+"/cancel", "").OK())
	}
	b.awaitText(".toolbar", "2 not on this page")
	b.use(`.more [data-key="Previous"]`)
	b.awaitCount(`[data-vmid="1050"] [aria-checked="true"]`, 1)

	// One key leads from any row to the question, and the focus comes back to that row.
	b.use(`[aria-label^="Select 1030"]`)
	b.await(`scrollY > 500 && document.querySelector(".toolbar").getBoundingClientRect().top === 0`)
	b.press(kb.Delete)
	b.awaitText("#confirm", "Cancel 3 jobs?")
	b.confirm()
	b.awaitText("#toast", "Cancelled 3 jobs.")
	b.awaitText("#toast li", "1051 node-1051: clone · Job 1051 has already ended.")
	b.awaitText(".queue", "53 queued")
	b.await(`document.activeElement.closest(".job")?.dataset.vmid === "1031"`)
	b.look("left")
	b.use("#toast li a")
	b.awaitText(".detail", "node-1051")
}

func TestTheFocusStaysOnTheButtonThatCancelledTheSelection(t *testing.T) {
	r, _ := heldQueue(t, 3)
	b := openAsAdmin(t, r, r.URL(0), desktop)
	b.visit("#/queue")
	b.use(`[aria-label^="Select 1000"]`)
	b.use(`[data-action="selected"]`)
	b.confirm()
	b.awaitText(".queue", "2 queued")
	b.awaitText(".toolbar", "Cancel the selected")
	b.await(`document.activeElement.dataset.action === "selected"`)

	b.use(`[aria-label^="Cancel 1001"]`)
	b.confirm()
	b.awaitText("#toast", "the qemu-clone of guest 1001 node-1001.")
	b.use("#toast a")
	b.awaitText(".detail .job", "Cancelled")
}

func TestASlowAnswerShowsProgressAndAsksNothingOnAnotherPage(t *testing.T) {
	r, root := heldQueue(t, 3)
	proceed := make(chan struct{})
	server := before(t, r, func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		if req.Method == http.MethodPost {
			select {
			case <-proceed:
			case <-req.Context().Done():
			}
		}
		next.ServeHTTP(w, req)
	})
	r.Sim.AddUser("alice@pve", password)
	r.Sim.Grant("alice@pve", "/", "Administrator", true)
	b := open(t, r, server.URL, desktop)
	b.logIn("alice@pve", password)
	b.awaitText("#login-progress", "…")
	proceed <- struct{}{}
	b.awaitText("#page", "Health")

	b.visit("#/queue")
	b.use("form.toolbar button")
	b.awaitText("#toast", "Looking for what to cancel…")
	b.use(`nav [data-tab="board"]`)
	b.awaitText("#page", "Health")
	b.awaitCount("#toast:popover-open", 0)
	proceed <- struct{}{}
	b.await(`performance.getEntriesByType("resource").map(e => e.name).join().match(/jobs.cancel.*status/)`) // A refresh has followed the answer.
	b.awaitCount("#confirm[open]", 0)

	b.use(`[aria-label^="Cancel 1000"]`)
	b.confirm()
	b.awaitText("#toast", "Waiting for pvegate…")
	proceed <- struct{}{}
	b.awaitText("#toast", "Cancelled job")
	require.Equal(t, 2, root.Overview().Counts.Queued)
}

func TestHistoryTellsCancelledJobsFromFailedOnes(t *testing.T) {
	testenv.Slow(t)
	r := rig.Start(t, rig.Options{Tune: patient})
	root := r.Root(rig.Capmox)
	r.Sim.FailNextTask("qmclone", "no space left")
	root.Run(root.Clone(400, ""))
	defer r.Sim.HoldAllocations("")()
	root.Data(root.Clone(500, ""))
	enqueue(t, r, 1000, 2, "node-")
	for _, id := range []string{"1000", "1001"} {
		require.True(t, root.Do(http.MethodPost, admin.Root+"jobs/"+id+"/cancel", "").OK())
	}
	b := openAsAdmin(t, r, r.URL(0), phone)
	b.visit("#/history")
	b.use(`.filters [href$="failed"]`)
	b.awaitCount(".entries .job", 1)
	b.awaitText(".entries .job", "no space left")
	b.use(`.filters [href$="cancelled"]`)
	b.awaitCount(".entries .job", 2)
	b.awaitCount(".entries .job.cancelled", 2)
	b.look("history-cancelled")
}
