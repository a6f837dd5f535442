package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// onHostOf sets the variables that an operator on a replica's host has.
func onHostOf(t *testing.T, r *rig.Rig, replica int) {
	t.Setenv("PVEGATE_ADMIN_LISTEN", r.Gates[replica].AdminAddr().String())
	t.Setenv("PVEGATE_SECRET_KEY", rig.Secret)
	t.Setenv("PVEGATE_DATA_DIR", r.DataDir)
}

// queueBehindOne leaves the clone to 500 allocating, and the one to 501 queued.
func queueBehindOne(r *rig.Rig) (first, second string, release func()) {
	release = r.Sim.HoldAllocations("")
	capmox := r.Root(rig.Capmox)
	return capmox.Data(capmox.Clone(500, "&name=first")), capmox.Data(capmox.Clone(501, "&name=second")), release
}

func mustRun(t *testing.T, args ...string) string {
	t.Helper()
	out, err := runRoot(t, args...)
	require.NoError(t, err)
	return out
}

// runInBackground returns a command's output line by line, and then its error.
func runInBackground(ctx context.Context, args ...string) (*bufio.Scanner, <-chan error) {
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.Close() })
	root, ended := newRootCommand(), make(chan error, 1)
	root.SetArgs(args)
	root.SetOut(writer)
	go func() {
		ended <- root.ExecuteContext(ctx)
		writer.Close()
	}()
	return bufio.NewScanner(reader), ended
}

func readUntil(t *testing.T, lines *bufio.Scanner, want string) {
	t.Helper()
	for lines.Scan() {
		if strings.Contains(lines.Text(), want) {
			return
		}
	}
	require.FailNow(t, "the command never printed: "+want)
}

func TestOperatorSeesCancelsAndReleasesWithNoToken(t *testing.T) {
	testenv.Slow(t)
	for name, replicas := range map[string]int{"embedded": 0, "redis": 2} {
		t.Run(name, func(t *testing.T) {
			r := rig.Start(t, rig.Options{Replicas: replicas})
			onHostOf(t, r, len(r.Gates)-1)
			_, second, release := queueBehindOne(r)
			defer release()

			require.Regexp(t, `qemu-clone +501 +second +root@pam!root +pve1/local-lvm +1 .*waiting for a turn on pve1/local-lvm, behind qemu-clone 500`, mustRun(t, "status"))
			var present status.Status
			require.NoError(t, json.Unmarshal([]byte(mustRun(t, "status", "--json")), &present))
			running, queued := present.Jobs[0].ID, present.Jobs[1].ID

			_, err := runRoot(t, "cancel", running)
			require.ErrorContains(t, err, "has started")
			_, err = runRoot(t, "cancel", "..")
			require.EqualError(t, err, "there is no such job")
			_, err = runRoot(t, "release", "501")
			require.ErrorContains(t, err, "cancel it")
			require.Regexp(t, "^Cancelled job "+queued+`, the qemu-clone of guest \d+`, mustRun(t, "cancel", second))
			require.Equal(t, "pvegate: cancelled by operator", r.Root(rig.Capmox).Wait(second))
			require.Regexp(t, `(?s)failed: pvegate: cancelled by operator.*501 +withheld`, mustRun(t, "status", "SECOND"))

			require.Equal(t, "Released ID 501.\n", mustRun(t, "release", "501"))
			require.True(t, r.Root(rig.Capmox).Check(501).OK())
			require.NoFileExists(t, filepath.Join(r.DataDir, "secret-key"))
		})
	}
}

func TestDrainWaitsUntilResultsAreReadAndResumeUndoesIt(t *testing.T) {
	testenv.Slow(t)
	r := rig.Start(t, rig.Options{})
	onHostOf(t, r, 0)
	capmox := r.Root(rig.Capmox)
	_, issued, release := queueBehindOne(r)

	_, err := runRoot(t, "drain", "--timeout", "100ms")
	require.ErrorContains(t, err, "the drain goes on")
	lines, ended := runInBackground(r.Ctx, "drain")
	readUntil(t, lines, "Waiting for 2 jobs of root@pam!root to finish.")
	require.Equal(t, capmox.Data(capmox.Get("cluster/nextid")), capmox.Data(capmox.Get("cluster/nextid")), "nothing is reserved")
	release()
	readUntil(t, lines, "Waiting for root@pam!root to read 1 result (up to 20s more).")
	require.Equal(t, "OK", capmox.Wait(issued))
	readUntil(t, lines, "it is safe to remove pvegate")
	require.NoError(t, <-ended)

	require.Contains(t, mustRun(t, "resume"), "Resumed")
	require.NotEqual(t, capmox.Data(capmox.Get("cluster/nextid")), capmox.Data(capmox.Get("cluster/nextid")))
}

func TestDrainThatIsCalledOffDoesNotSaySafe(t *testing.T) {
	testenv.Slow(t)
	r := rig.Start(t, rig.Options{})
	onHostOf(t, r, 0)
	_, _, release := queueBehindOne(r)
	defer release()
	lines, ended := runInBackground(r.Ctx, "drain")
	readUntil(t, lines, "Waiting")
	mustRun(t, "resume")
	require.ErrorContains(t, <-ended, "called off")
}

func TestWatchPrintsEachChangeUntilInterrupted(t *testing.T) {
	r := rig.Start(t, rig.Options{})
	onHostOf(t, r, 0)
	ctx, interrupt := context.WithCancel(r.Ctx)
	lines, ended := runInBackground(ctx, "status", "--watch", "--json")
	readUntil(t, lines, `"reserved":0`)
	_ = r.Root(rig.Ansible).Get("cluster/nextid")
	readUntil(t, lines, `"reserved":1`)
	interrupt()
	require.NoError(t, <-ended)
}

func TestCommandsWorkFromAnywhereWithAToken(t *testing.T) {
	r := rig.Start(t, rig.Options{})
	token, dir := r.Sim.RootToken(), t.TempDir()
	ca, tokenFile := filepath.Join(dir, "ca.pem"), filepath.Join(dir, "token")
	require.NoError(t, os.WriteFile(ca, r.CAPEM, 0o600))
	require.NoError(t, os.WriteFile(tokenFile, []byte(token.Header()+"\r\n"), 0o600))
	t.Setenv("PVEGATE_URL", r.URL(0)+"/api2/json")

	_, err := runRoot(t, "status")
	require.ErrorContains(t, err, "set PVEGATE_TOKEN")
	t.Setenv("PVEGATE_TOKEN_FILE", tokenFile)
	_, err = runRoot(t, "status")
	require.ErrorContains(t, err, "pvegate cert", "the certificate is verified")
	require.Contains(t, mustRun(t, "drain", "--ca", ca), "safe to remove")
	require.Equal(t, token.ID, r.AwaitEvents(event.DrainChanged, 1)[0].Caller)

	t.Setenv("PVEGATE_TOKEN_FILE", "")
	t.Setenv("PVEGATE_CA", ca)
	blind := r.Sim.BlindToken()
	for want, value := range map[string]string{
		"needs Sys.Modify": blind.ID + "=" + blind.Secret, "does not accept": token.ID + "=hunter2", "must have the form": "hunter2",
	} {
		t.Setenv("PVEGATE_TOKEN", value)
		_, err = runRoot(t, "resume")
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
	_, err = runRoot(t, "status", "--url", "http://root:hunter2@127.0.0.1")
	require.NotContains(t, err.Error(), "hunter2")
}

func TestOperatorNeedsTheKeyAndNoKeyIsMade(t *testing.T) {
	r := rig.Start(t, rig.Options{})
	onHostOf(t, r, 0)
	dir := filepath.Join(t.TempDir(), "data")
	t.Setenv("PVEGATE_DATA_DIR", dir)

	t.Setenv("PVEGATE_SECRET_KEY", strings.Repeat("x", 32))
	_, err := runRoot(t, "drain")
	require.ErrorContains(t, err, "another secret key")
	t.Setenv("PVEGATE_SECRET_KEY", "")
	_, err = runRoot(t, "drain")
	require.ErrorContains(t, err, "cannot read the secret key")
	require.NoDirExists(t, dir)
	require.Empty(t, r.Events(event.DrainChanged))

	require.NoError(t, os.Mkdir(dir, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "secret-key"), []byte(rig.Secret+"\n"), 0o600))
	require.Contains(t, mustRun(t, "status"), "Store    embedded up")
	r.Gates[0].Close()
	_, err = runRoot(t, "status")
	require.ErrorContains(t, err, "start `pvegate serve`")
}

func TestCommandsWorkAndNameATypoInTheConfigFile(t *testing.T) {
	r := rig.Start(t, rig.Options{Replicas: 1})
	onHostOf(t, r, 0)
	t.Setenv("PVEGATE_CONFIG", save(t, "pvegate.yaml", "redis-ulr: "+r.Redis.URL))
	file := filepath.Join(t.TempDir(), "backup")
	for _, args := range [][]string{{"status"}, {"history"}, {"cert"}, {"healthcheck"}, {"backup", file}} {
		var warned strings.Builder
		root := newRootCommand()
		root.SetArgs(args)
		root.SetOut(io.Discard)
		root.SetErr(&warned)
		require.NoError(t, root.ExecuteContext(t.Context()), args)
		require.Contains(t, warned.String(), `line 1: unknown key "redis-ulr"`)
	}
	require.FileExists(t, file)

	r.Gates[0].Close()
	_, err := runRoot(t, "backup", file)
	require.ErrorContains(t, err, "no answer", "the settings no longer say which store is meant")
}
