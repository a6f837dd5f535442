package notify_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func notifying(urls ...string) rig.Options {
	return rig.Options{
		YAML: fmt.Sprintf("{notify: %q, callers: {root@pam: {answer-after: 1ms}}}", strings.Join(urls, ",")),
		Tune: func(p *limits.Policy) { p.Backoff, p.Turn = 10*time.Millisecond, time.Hour },
	}
}

// failClone has Proxmox refuse a clone.
func failClone(r *rig.Rig, replica, vmid int) {
	_ = r.Root(rig.Terraform).At(r.URL(replica)).Clone(vmid, fmt.Sprint("&storage=absent&name=web-", vmid))
}

func TestEachFailureIsSentOnceAndNoCancelIs(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	rig.OnBothStores(t, notifying(), func(t *testing.T, r *rig.Rig) {
		inbox, capmox := testenv.NewInbox(t), r.Root(rig.Capmox)
		for _, g := range r.Gates {
			require.NoError(t, g.Notifier.SetURLs([]string{inbox.URL}))
		}
		release := r.Sim.HoldAllocations("")
		capmox.Data(capmox.Clone(600, ""))
		cancelled, calledOff := capmox.Data(capmox.Clone(601, "")), capmox.Data(capmox.Clone(602, ""))
		require.True(t, capmox.Do(http.MethodPost, admin.Root+"jobs/cancel", `{"range":"601-601"}`).OK())
		capmox.Data(capmox.Destroy(602))
		require.Contains(t, capmox.Wait(cancelled), "cancelled by")
		require.Contains(t, capmox.Wait(calledOff), "its owner destroyed")
		release()

		for i := range 6 {
			failClone(r, i, 500+i)
		}
		var text string
		for strings.Count(text, " failed at ") < 6 {
			text += inbox.Next(r.Ctx, inbox.Messages).Message + "\n"
		}
		require.Regexp(t, `qemu-clone of guest 500 "web-500" on node pve1 failed at [^\n]+\n(The .*\n)*Caller: root@pam!root\nCause: .*absent.*\nCure: Put right`, text)

		r.Gates[0].Ledger.Later(func(tx *core.Tx) {
			finding.Raise(tx, finding.Finding{Kind: finding.IDBypassed, VMID: 700, Caller: "ci@pve", Title: "ID 700 was taken", Cause: "A bypass.", Cure: "Run `pvegate release 700`."}, time.Hour)
		})
		text += inbox.Until(r.Ctx, "ID 700 was taken\nCaller: ci@pve\nCause: A bypass.\nCure: Run `pvegate release 700`.")
		require.Equal(t, 6, strings.Count(text, " failed at "), text)
	})
}

func TestAServiceThatIsDownDelaysNobodyAndGetsWhatItMissed(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	up, down, corrected, hang := testenv.NewInbox(t), testenv.NewInbox(t), testenv.NewInbox(t), make(chan struct{})
	silent := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-hang }))
	defer silent.Close()
	defer close(hang)
	down.Down.Store(true)
	r := rig.Start(t, notifying("generic+"+silent.URL, down.URL, up.URL))
	failClone(r, 0, 500)
	require.Equal(t, "pvegate: 1 failed job", up.Next(r.Ctx, up.Messages).Title)
	root := r.Root(rig.Terraform)
	require.Equal(t, "OK", root.Run(root.Clone(501, "")))

	text := up.Until(r.Ctx, "Notifications do not reach URL 2 (generic+http)\nCause: At the last try it answered with status 503.")
	require.NotContains(t, text, "web-500")
	down.Down.Store(false)
	down.Until(r.Ctx, "web-500")
	r.Await("the finding is cleared", func(v core.View) bool { return finding.Get(v, "notify-failing/URL 2 (generic+http)") == nil })

	require.Error(t, r.Gates[0].Notifier.SetURLs([]string{"nonsense"}))
	require.NoError(t, r.Gates[0].Notifier.SetURLs([]string{corrected.URL, up.URL}))
	corrected.Until(r.Ctx, "web-500")
	failClone(r, 0, 502)
	require.NotContains(t, up.Until(r.Ctx, "web-502"), "web-500")
}
