package main

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/test/rig"
)

func TestAnIDNamedAsTheDryRunShowedItIsLeftOnceItHasChangedHands(t *testing.T) {
	r := rig.Start(t, rig.Options{})
	onHostOf(t, r, 0)
	capmox := r.Root(rig.Capmox)
	require.True(t, capmox.Check(500).OK())
	require.True(t, capmox.Check(501).OK())
	shown := regexp.MustCompile(`50\d:\w+`).FindAllString(mustRun(t, "release", "--range", "500-599", "--dry-run"), -1)
	require.Len(t, shown, 2)
	mustRun(t, "release", "500")
	require.True(t, capmox.Check(500).OK()) // Another process with the same token.

	for _, args := range [][]string{shown[:1], shown} {
		out, err := runRoot(t, append([]string{"release"}, args...)...)
		require.ErrorContains(t, err, "not all")
		require.Contains(t, out, "ID 500 was left alone")
	}
	held := capmox.Overview().IDs
	require.Len(t, held, 1)
	require.Equal(t, 500, held[0].VMID)
}

func TestCancelAndReleaseTakeManyAtOnce(t *testing.T) {
	r := rig.Start(t, rig.Options{YAML: "callers: {root@pam: {answer-after: 1ms}}"})
	onHostOf(t, r, 0)
	_, second, release := queueBehindOne(r)
	defer release()
	capmox := r.Root(rig.Capmox)
	third, start := capmox.Data(capmox.Clone(502, "&name=third")), capmox.Data(capmox.Do("POST", "nodes/pve1/qemu/502/status/start", ""))

	for _, args := range [][]string{
		{"cancel"}, {"cancel", "--dry-run"}, {"cancel", second, "--caller", "root@pam"}, {"cancel", "--caller=", "--range", "500-502"},
		{"cancel", "--range", "502-500"}, {"release", "501", "502-503"}, {"release", ""}, {"release", "501:"},
	} {
		_, err := runRoot(t, args...)
		require.Error(t, err, args)
	}
	require.Regexp(t, `qemu-clone +501 +second +root@pam!root\nWould cancel 1 job.\n$`, mustRun(t, "cancel", second, "--dry-run"))
	require.Equal(t, "No job matches.\n", mustRun(t, "cancel", "--caller", "root@pam!other"))
	require.Equal(t, "No job matches.\n", mustRun(t, "cancel", "--parked"))
	require.Empty(t, r.Events(event.JobFailed))

	out, err := runRoot(t, "cancel", "--caller", "root@pam", "--range", "500-599")
	require.ErrorContains(t, err, "not all")
	require.Regexp(t, `(?s)502 +third.*501 +second.*has started.*Cancelled 3 jobs, and left 1.`, out)
	for _, task := range []string{second, third, start} {
		require.Equal(t, "pvegate: cancelled by operator", capmox.Wait(task))
	}
	require.Regexp(t, `(?s)501 +failed +root@pam!root.*Would release 2 IDs.`, mustRun(t, "release", "--range", "500-599", "--dry-run"))
	require.Contains(t, mustRun(t, "release", "501", "502"), "Released 2 IDs.")
	require.True(t, capmox.Check(502).OK())

	capmox.Data(capmox.Clone(503, "&name=parked"))
	require.NoError(t, r.Gates[0].Ledger.Do(r.Ctx, (*core.Tx).Restored))
	require.Regexp(t, `503 +parked +root@pam!root\nCancelled 1 job.`, mustRun(t, "cancel", "--parked"))
}
