package dashboard_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// patient keeps a held allocation's turn from running out on a slow machine.
func patient(p *limits.Policy) { p.Turn = time.Hour }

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

// answerAtOnce spares a test the wait for a queued clone's task ID.
const answerAtOnce = "callers: {root@pam: {answer-after: 1ms}}"

func TestFollowAQueueThroughEveryPage(t *testing.T) {
	onBothScreens(t, func(t *testing.T, s screen) {
		r := rig.Start(t, rig.Options{Tune: patient, YAML: answerAtOnce})
		b, capmox := openAsAdmin(t, r, r.URL(0), s), r.Root(rig.Capmox)
		b.look("empty")
		release := r.Sim.HoldAllocations("")
		tasks := map[int]string{}
		for vmid := 501; vmid <= 505; vmid++ {
			tasks[vmid] = capmox.Data(capmox.Clone(vmid, fmt.Sprint("&name=production-eu-west-workers-md-0-", vmid, "-7f9c6d5b8-x2kqp")))
		}
		const reason = "aiting for a turn on pve1/local-lvm, behind qemu-clone 501"
		b.awaitText(".lane", "1 running, 4 queued · cannot tell when empty")
		b.awaitText(`.job[data-vmid="505"]`, reason)

		// A refresh leaves the focus where it is, and a cancel near it.
		b.focus(`[aria-label^="Cancel 504"]`)
		_ = capmox.Do(http.MethodDelete, rig.TaskPath(tasks[502]), "")
		b.awaitText(`.job[data-vmid="504"] .place`, "2")
		b.press(kb.Enter)
		b.confirm()
		require.Equal(t, "pvegate: cancelled by alice@pve", capmox.Wait(tasks[504]))
		b.awaitText(".timeline li.cancelled", "504")
		b.await(`document.activeElement.matches('.job[data-vmid="505"] a')`)

		// A job's page has all that its row has, and an address that a reload keeps.
		b.use(`.job[data-vmid="505"] .to-job`)
		b.awaitText(".detail", "Task ID")
		b.do(chromedp.Reload())
		for _, text := range []string{"2", reason, "cannot tell when", "Cancel"} {
			b.awaitText(".detail .job", text)
		}
		b.awaitText(".detail pre", reason)
		b.look("job-queued")
		b.use(`.detail [data-action="cancel"]`)
		b.confirm()
		b.awaitText(".detail pre", "TASK ERROR: pvegate: cancelled by alice@pve")
		b.back()
		b.awaitText(".lane", "1 running, 1 queued")

		// Search results follow the queue.
		b.search("md-0-50")
		b.awaitText(".entries .job.queued", reason)
		b.awaitCount(`.entries [data-action="cancel"]`, 1)
		b.awaitText(".entries .job.cancelled", "Cancelled · by alice@pve")
		b.look("search")
		release()
		b.awaitCount(".entries .job.done", 2)
		b.awaitCount(`.entries [data-action="cancel"]`, 0)

		b.use(`[aria-label="Release 504"]`)
		b.confirm()
		b.awaitText("#toast:popover-open", "Released ID 504")
		require.True(t, capmox.Check(504).OK())

		require.Equal(t, "OK", capmox.Run(capmox.Destroy(503)))
		b.use(`nav [data-tab="board"]`)
		b.awaitText(".timeline li.done", "Destroy")
		b.use(`.timeline [href="#/guest/503"]`)
		b.awaitText(".ids", "withheld: destroyed")
		b.awaitText(".entries .job:first-child", "Destroy")
		b.use(".entries .job:last-child .to-job")
		b.awaitText(".detail pre", "create full clone of drive")
		b.awaitText(".detail pre", "TASK OK")
	})
}

func TestSearchFindsAGuestsWholeHistory(t *testing.T) {
	onBothScreens(t, func(t *testing.T, s screen) {
		r := rig.Start(t, rig.Options{})
		c := r.Root(rig.Terraform)
		require.Equal(t, "OK", c.Run(c.Clone(179, "&name=db-29")))
		require.True(t, c.Do(http.MethodPut, "nodes/pve1/qemu/179/config", "name=ledger").OK())
		require.Equal(t, "OK", c.Run(c.Do(http.MethodPost, "nodes/pve1/qemu/179/status/start", "")))
		require.False(t, c.Clone(179, "&name=latecomer").OK())
		b := openAsAdmin(t, r, r.URL(0), s)

		for _, find := range [][2]string{
			{c.Overview().Recent[0].ID[:7], "179"}, {"9000", "db-29"}, {"root", "ledger"}, {"Root@pam!r", "ledger"},
			{"179 db-29", "Clone of 9000"}, {"ledger", "db-29"}, {"latecomer", "Refused"},
		} {
			b.search(find[0])
			b.awaitText(`.entries[aria-label$="`+find[0]+`"] .job`, find[1])
		}
		b.use(`.entries [href="#/guest/179"]`)
		for i, call := range []string{"Refused", "Start", "Config change", "Done"} {
			b.awaitText(fmt.Sprintf(`[aria-label="History of guest 179"] .job:nth-child(%d)`, i+1), call)
		}
		b.look("history")
		b.back()
		b.await(`document.forms.search.q.value === "latecomer"`)
		b.visit("#/guest/179/")
		b.awaitText(".entries", "History of guest 179")
		b.visit("#/guests/179")
		b.awaitText("#page", "There is no page at this address")
	})
}

func TestMarkupInNamesAndErrorsStaysText(t *testing.T) {
	testenv.Slow(t)
	const name, failure = `<img src=x onerror=document.title=1>`, `<script>document.title=1</script><b id=injected>full</b>`
	r := rig.Start(t, rig.Options{Tune: patient})
	b, capmox := openAsAdmin(t, r, r.URL(0), desktop), r.Root(rig.Capmox)
	r.Sim.FailNextTask("qmclone", failure)
	require.Equal(t, failure, capmox.Run(capmox.Clone(600, "")))
	defer r.Sim.HoldAllocations("")()
	capmox.Data(capmox.Clone(601, ""))
	enqueue(t, r, 602, 1, name)
	require.NoError(t, r.Gates[0].Ledger.Do(r.Ctx, func(tx *core.Tx) {
		finding.Raise(tx, finding.Finding{Kind: finding.IDBypassed, Subject: name, Title: name, Cause: failure, Cure: "`" + name + "`"}, time.Hour)
	}))

	b.awaitText(".lane .job", name)
	b.awaitText(".finding", failure)
	b.search("600")
	b.awaitText(".entries .job", failure)
	require.Zero(t, evaluate[int](b, `document.querySelectorAll("#injected, main img:not(.brand img), dialog img, body script").length`))

	b.back()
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
			j, lane := job.Job{ID: id, Reply: job.Reply{IDToIssue: id, TaskID: id}}, job.Lane{Node: "pve1", Storage: "local-lvm"}
			j.Asked = job.Request{Kind: "qemu-clone", Caller: "root@pam", Node: "pve1", VMID: vmid, Name: name + id, Effect: job.Makes}
			j.Steps = []job.Step{{Class: job.Bulk}}
			j.Take(job.StorageLock(lane), job.Shared)
			j.Take(job.CopyLock(lane), job.Shared)
			if _, err := tx.Admit(core.Application{Job: j, Asked: tx.Now}); err != nil {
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
	b, capmox := openAsAdmin(t, r, r.URL(0), desktop), r.Root(rig.Capmox)
	defer r.Sim.HoldAllocations("")()
	capmox.Data(capmox.Clone(500, ""))
	enqueue(t, r, 10_000, 10_000, "node-")

	b.awaitText(".lane", "and 9,995 more")
	require.Less(t, evaluate[int](b, `document.querySelectorAll("*").length`), 500)
	b.await(`performance.getEntriesByType("resource").at(-1).decodedBodySize < 25_000`)
	b.visit("#/queue?page=201")
	b.awaitText(".queue", "10,001 to 10,001 of 10,001")
	b.awaitText(".queue .job", "node-19999")
}

func TestPageThroughListsAndChangeManyAtOnce(t *testing.T) {
	onBothScreens(t, func(t *testing.T, s screen) {
		r := rig.Start(t, rig.Options{Tune: patient})
		b, capmox := openAsAdmin(t, r, r.URL(0), s), r.Root(rig.Capmox)
		defer r.Sim.HoldAllocations("")()
		capmox.Data(capmox.Clone(500, ""))
		enqueue(t, r, 1000, 60, "node-")

		b.use(".lane .more a")
		b.awaitText(".queue", "1 to 50 of 61")
		b.use(`.more [data-key="Next"]`)
		b.awaitText(".queue", "51 to 61 of 61")
		b.use(`[aria-label="Select all on this page"]`)
		b.use(`[aria-label="Select 1059 node-1059"]`)
		b.look("queue")
		b.use(`[data-action="selected"]`)
		b.awaitText("#confirm", "Cancel 10 jobs?")
		b.look("confirm")
		b.confirm()
		b.awaitText(".queue", "51 to 51 of 51")
		b.awaitText(".queue .job", "node-1059")

		b.use(`nav [data-tab="queue"]`)
		b.focus("[name=range]")
		b.press("many" + kb.Enter)
		b.awaitText("#toast", "many")
		b.press(strings.Repeat(kb.Backspace, len("many")) + "1000-1047" + kb.Enter)
		b.awaitText("#confirm", "Cancel 48 jobs?")
		b.awaitCount("#toast:popover-open", 0)
		b.confirm()
		b.awaitText(".queue", "1 running, 2 queued")
		require.Equal(t, 2, capmox.Overview().Counts.Queued)

		b.use(`nav [data-tab="ids"]`)
		b.awaitText(".ids", "1 to 50 of 58")
		b.use(`[aria-label="Select 1000"]`)
		b.use(`[aria-label="Select 1002"]`)
		b.look("ids")
		b.use(`[data-action="selected"]`)
		b.confirm()
		b.awaitText(".ids", "1 to 50 of 56")
		require.Equal(t, []bool{true, false, true}, []bool{capmox.Check(1000).OK(), capmox.Check(1001).OK(), capmox.Check(1002).OK()})
		b.use("form.toolbar button")
		b.confirm()
		b.awaitText(".ids", "No ID is reserved or withheld")

		b.use(`nav [data-tab="history"]`)
		b.awaitCount(".entries .job", 50)
		b.use(`.more [data-key="Older"]`)
		b.awaitCount(".entries .job", 12) // The oldest is the login.
		b.back()
		b.awaitCount(".entries .job", 50)
		b.await(`scrollY > 500`) // It is where it was left.

		// A tab opens at its top, wherever it was left.
		b.visit("#/")
		b.awaitText("#page", "Health")
		b.use(`nav [data-tab="history"]`)
		b.awaitCount(".entries .job", 50)
		require.Zero(t, evaluate[int](b, "scrollY"))
	})
}

func TestASilentPvegateIsToldOfWhereverOneIs(t *testing.T) {
	onBothScreens(t, func(t *testing.T, s screen) {
		r := rig.Start(t, rig.Options{Tune: patient})
		var paused, givenUp atomic.Bool
		server := before(t, r, func(w http.ResponseWriter, req *http.Request, next http.Handler) {
			if !paused.Load() {
				next.ServeHTTP(w, req)
				return
			}
			<-req.Context().Done()
			givenUp.Store(true)
		})
		b, capmox := openAsAdmin(t, r, server.URL, s), r.Root(rig.Capmox)
		defer r.Sim.HoldAllocations("")()
		capmox.Data(capmox.Clone(500, ""))
		enqueue(t, r, 1000, 40, "node-")
		b.visit("#/queue")
		b.focus(`[aria-label="Cancel 1039 node-1039"]`)

		paused.Store(true)
		began := time.Now()
		b.awaitText("#alarms", "Not up to date: pvegate does not answer. This is how things stood at")
		t.Log("told after", time.Since(began))
		b.await(`scrollY > 500 && document.querySelector("#alarms").getBoundingClientRect().top === 0`)
		b.look("silent")
		b.use("#log-out")
		b.awaitText("#login", "Log in")
		require.False(t, givenUp.Load(), "neither has waited for a request to time out")
	})
}

func TestOutagesAreShownOverTheLastStateKnown(t *testing.T) {
	testenv.Slow(t)
	r := rig.Start(t, rig.Options{Replicas: 1})
	b := openAsAdmin(t, r, r.URL(0), desktop)
	r.Redis.Stop()
	b.awaitText("#alarms", "The store is down")
	r.Gates[0].Close()
	b.awaitText("#alarms", "pvegate does not answer")
	b.awaitText("#page", "Health")
}
