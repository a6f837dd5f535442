package notify

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
)

func newTx() *core.Tx { return core.NewState().At(time.Now(), new(limits.Default())).Begin("a") }

func failure(t *testing.T, caller string, vmid int, name, exit string) Notice {
	j := &job.Job{Asked: job.Request{Kind: "qemu-clone", Name: name}, End: job.End{Outcome: job.FailedInProxmox}}
	n, worth := noticeOf(newTx().View, event.Event{Decision: event.JobFailed, Caller: caller, VMID: vmid, Detail: exit, Job: j})
	require.True(t, worth)
	return n
}

func TestTextFromOutsideStaysText(t *testing.T) {
	const name = "<!channel> @here *a* _b_ ~c~ `d` [e](https://f.test)\r\nBcc: g\u202e\xff"
	n := failure(t, "ci@pve!my_token", 501, name, "bad name "+name)
	title, text := message(Unsent{Notices: []*Notice{&n}})
	require.Equal(t, "1 failed job", title)
	const shown = `\x3c!channel> \x40here \x2aa\x2a \x5fb_ \x7ec\x7e 'd' [e\x5d(https\x3a//f.test)\r\nBcc: g\u202e` + "\uFFFD"
	require.Equal(t, []string{
		`The qemu-clone of guest 501 "` + shown + `" failed`, "Caller: ci@pve!my_token", "Cause: bad name " + shown, "Cure: " + cures[job.FailedInProxmox],
	}, strings.Split(text, "\n"))
	require.Equal(t, "Web-1.example.com", plain("Web-1.example.com"))
}

func TestAFloodIsBoundedCountedAndHidesNobodyElse(t *testing.T) {
	tx, services, long := newTx(), []string{"up", "down"}, strings.Repeat("<", 300)
	for i := range 3 * OutboxLength {
		Post(tx, failure(t, "flood@pve", 10_000+i, long, fmt.Sprint(i, long)), services)
	}
	Post(tx, failure(t, "quiet@pve", 501, "web", "no space"), services)
	unsent := unsentTo(tx.View, "up")
	title, text := message(unsent)
	require.Equal(t, "1000 failed jobs", title)
	require.Regexp(t, `(?s)guest 501 "web".*quiet@pve.*And 998 failed jobs, about guests 12002, .*and others.*came 2001 more`, text)
	require.Less(t, len(text), 4096)
	for line := range strings.Lines(text) {
		require.Less(t, len(line), 998)
	}

	Delivered(tx, "up", unsent, services)
	require.Empty(t, unsentTo(tx.View, "up").Notices)
	require.Len(t, unsentTo(tx.View, "down").Notices, OutboxLength)
	Delivered(tx, "down", unsent, services)
	require.Empty(t, unsentTo(tx.View, "new").Notices)
}

func TestAnEventWhoseJobIsForgottenIsStillJudgedByItsCause(t *testing.T) {
	e := event.Event{Decision: event.JobFailed, Caller: "ci@pve", VMID: 501, JobID: "gone", Detail: "node pve2 cannot be reached", Outcome: job.NodeDown}
	n, worth := noticeOf(newTx().View, e)
	require.True(t, worth)
	require.Equal(t, Notice{VMID: 501, Caller: "ci@pve", Title: "The job of guest 501 failed", Cause: e.Detail, Cure: cures[job.NodeDown]}, n)
	e.Outcome = job.Cancelled
	_, worth = noticeOf(newTx().View, e)
	require.False(t, worth)
}

func TestABurstWaitsUntilItIsOverButNotForEver(t *testing.T) {
	state, start := core.NewState(), time.Now()
	at := func(second int) core.View {
		return state.At(start.Add(time.Duration(second)*time.Second), new(limits.Default()))
	}
	for second := range longestGather {
		Post(at(second).Begin("a"), failure(t, "ci@pve", 500+second, "", "no space"), nil)
		require.Empty(t, due(at(second), "s").Notices)
		require.Len(t, due(at(second+quiet), "s").Notices, second+1)
	}
	title, text := message(due(at(longestGather), "s"))
	require.Equal(t, "30 failed jobs", title)
	require.Equal(t, []int{30, 1}, []int{strings.Count(text, " failed\n"), strings.Count(text, "Cause: no space")})
}
