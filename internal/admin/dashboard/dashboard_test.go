package dashboard_test

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// patient keeps a held allocation's turn from running out on a slow machine.
func patient(p *core.Policy) { p.Turn = time.Hour }

func TestFilesAreServedWithAStrictPolicyAndNothingElseIs(t *testing.T) {
	r := rig.Start(t, rig.Options{})
	stranger := r.Root("")
	stranger.Header.Del("Authorization")
	page := stranger.Get("/pvegate/")
	require.True(t, page.OK())
	require.Contains(t, page.Header.Get("Content-Security-Policy"), "default-src 'none'")
	require.NotRegexp(t, `https?:`, string(page.Body), "no outside assets")
	require.Equal(t, "text/javascript; charset=utf-8", stranger.Get("/pvegate/app.js").Header.Get("Content-Type"))
	for _, path := range []string{"/pvegate/dashboard.go", "/pvegate/%2e%2e/dashboard.go", "/pvegate/assets/"} {
		require.Equal(t, http.StatusNotFound, stranger.Get(path).Status, path)
	}
	require.Equal(t, http.StatusMethodNotAllowed, stranger.Do(http.MethodPost, "/pvegate/", "").Status)
}

func TestWatchAQueueDrainAndCancelAJobByKeyboard(t *testing.T) {
	testenv.Slow(t)
	r := rig.Start(t, rig.Options{Tune: patient, YAML: "callers: {root@pam: {answer-after: 1ms}}"})
	b, capmox := openAsAdmin(t, r), r.Root(rig.Capmox)
	release := r.Sim.HoldAllocations("")
	tasks := map[int]string{}
	for vmid := 501; vmid <= 504; vmid++ {
		tasks[vmid] = capmox.Data(capmox.Clone(vmid, fmt.Sprint("&name=worker-", vmid)))
	}
	b.awaitText(".lane", "1 running, 3 queued")
	b.awaitText(`.job[data-vmid="504"] .place`, "3")

	b.focus(`[aria-label="Cancel 504 worker-504"]`)
	_ = capmox.Do(http.MethodDelete, rig.TaskPath(tasks[502]), "")
	b.awaitText(`.job[data-vmid="504"] .place`, "2")
	b.press(kb.Enter) // The refresh has not taken the focus away.
	b.confirm()
	require.Equal(t, "pvegate: cancelled by alice@pve", capmox.Wait(tasks[504]))
	b.awaitText(".ids", "504 withheld")

	finishCopies := r.Sim.HoldCopies("")
	release()
	b.awaitText(`.job[data-vmid="503"]`, "Copying")
	finishCopies()
	b.awaitCount("#board .job", 0)
	b.awaitCount(".timeline rect.done", 2)
	b.awaitCount(".timeline rect.failed", 2)

	b.use(`[aria-label="Release 504"]`)
	b.confirm()
	b.awaitText("#toast", "Released ID 504")
	require.True(t, capmox.Check(504).OK())

	b.search("worker-503")
	b.awaitCount("#detail .job.done", 1)
	b.use("#detail .job button")
	b.awaitText("#detail pre", "create full clone of drive")
}

func TestMarkupInNamesAndErrorsStaysText(t *testing.T) {
	testenv.Slow(t)
	const name, failure = `<img src=x onerror=document.title=1>`, `<script>document.title=1</script><b id=injected>full</b>`
	r := rig.Start(t, rig.Options{Tune: patient})
	b, capmox := openAsAdmin(t, r), r.Root(rig.Capmox)
	r.Sim.FailNextTask("qmclone", failure)
	require.Equal(t, failure, capmox.Run(capmox.Clone(600, "")))
	defer r.Sim.HoldAllocations("")()
	capmox.Data(capmox.Clone(601, ""))
	enqueue(t, r, 602, 1, name)
	require.NoError(t, r.Gates[0].Ledger.Do(r.Ctx, func(tx *core.Tx) {
		tx.Raise(core.Finding{Kind: core.IDBypassed, Subject: name, Title: name, Cause: failure, Cure: "`" + name + "`"}, time.Hour)
	}))

	b.awaitText(".lane .job", name)
	b.awaitText(".finding", failure)
	b.search("600")
	b.awaitText("#detail .job", failure)
	require.Zero(t, evaluate[int](b, `document.querySelectorAll("#injected, main img:not(.brand img), dialog img, body script").length`))

	b.press(kb.Escape)
	b.use(`[data-action="dismiss"]`)
	b.awaitText("#confirm", name)
	b.confirm()
	b.awaitCount(".finding", 0)
}

// enqueue puts n jobs behind a clone that the test holds up, faster than clients could.
func enqueue(t *testing.T, r *rig.Rig, first, n int, name string) {
	refused, err := store.Update(r.Ctx, r.Gates[0].Ledger, func(tx *core.Tx) error {
		for vmid := first; vmid < first+n; vmid++ {
			id := strconv.Itoa(vmid)
			job, lane := core.Job{ID: id, Answer: core.Answer{Spare: id}}, core.Lane{Node: "pve1", Storage: "local-lvm"}
			job.Request = core.Request{Kind: "qemu-clone", Caller: "root@pam", Node: "pve1", VMID: vmid, Name: name + id, Class: core.Bulk}
			job.Take(core.StorageLock(lane), false)
			job.Take(core.CopyLock(lane), false)
			if _, err := tx.Admit(core.Application{Job: job}); err != nil {
				return err
			}
		}
		return nil
	})
	require.NoError(t, err)
	require.NoError(t, refused)
}

func TestThePageStaysSmallWithTenThousandJobs(t *testing.T) {
	testenv.Slow(t)
	r := rig.Start(t, rig.Options{Tune: patient, Quiet: true})
	b, capmox := openAsAdmin(t, r), r.Root(rig.Capmox)
	defer r.Sim.HoldAllocations("")()
	capmox.Data(capmox.Clone(500, ""))
	enqueue(t, r, 10_000, 10_000, "node-")

	b.awaitText(".lane", "and 9,995 more")
	require.Less(t, evaluate[int](b, `document.querySelectorAll("*").length`), 500)
	b.await(`performance.getEntriesByType("resource").at(-1).decodedBodySize < 20_000`)
	b.use(`.lane [data-action="toggle"]`)
	b.awaitCount(".lane .job", 200)

	b.search("19999")
	b.use(`#detail [aria-label="Cancel 19999 node-19999"]`)
	b.confirm()
	b.awaitText("#detail .job", "cancelled by alice@pve")
	b.awaitText(".tile", "9,999")
}

func TestOutagesAreShownOverTheLastStateKnown(t *testing.T) {
	testenv.Slow(t)
	r := rig.Start(t, rig.Options{Replicas: 1})
	b := openAsAdmin(t, r)
	r.Redis.Stop()
	b.awaitText(".banner", "The store is down")
	r.Gates[0].Close()
	b.awaitText(".banner", "pvegate does not answer")
	b.awaitText("#board", "Health")
}
