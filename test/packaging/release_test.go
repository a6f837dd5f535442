//go:build packaging && linux

package packaging

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/testenv"
)

// repository is a new Git repository of the checkout's present files, with one tagged commit.
func repository(t *testing.T, tag string) string {
	testenv.Program(t, "git")
	return once(t, "repository-"+tag, func(dir string) {
		for name := range strings.SplitSeq(run(t, checkout, "git", "ls-files", "--cached", "--others", "--exclude-standard"), "\n") {
			if info, err := os.Stat(filepath.Join(checkout, name)); !os.IsNotExist(err) {
				require.NoError(t, err)
				writeFile(t, filepath.Join(dir, name), readFile(t, filepath.Join(checkout, name)))
				require.NoError(t, os.Chmod(filepath.Join(dir, name), info.Mode()))
			}
		}
		for _, args := range []string{"init", "add .", "-c user.name=test -c user.email=test@example.com commit -m release", "tag " + tag} {
			run(t, dir, strings.Fields("GIT_CONFIG_GLOBAL=/dev/null git "+args)...)
		}
	})
}

// release returns the directory that deploy/release fills for this machine's architecture.
func release(t *testing.T, tag string) string {
	testenv.Program(t, "goreleaser")
	source := repository(t, tag)
	return once(t, "release-"+tag, func(dir string) { run(t, source, "TARGETS=linux/"+runtime.GOARCH, "deploy/release", dir) })
}

// wholeRelease has all that the workflow makes, except the archives for macOS, which take long to compile.
func wholeRelease(t *testing.T) string {
	testenv.Program(t, "goreleaser")
	testenv.Program(t, "helm")
	source, path := repository(t, "v1.0.0"), "PATH="+filepath.Dir(offlineBuildah(t))+":"+os.Getenv("PATH")
	return once(t, "whole-release", func(dir string) {
		run(t, source, path, "TARGETS=linux/amd64 linux/arm64", "EXTRAS=chart image", "IMAGE=registry.example.com/pvegate", "deploy/release", dir)
	})
}

func only(t *testing.T, pattern string) string {
	t.Helper()
	matches, err := filepath.Glob(pattern)
	require.NoError(t, err)
	require.Len(t, matches, 1, pattern)
	return matches[0]
}

func unpack(t *testing.T, dist string) string {
	dir := t.TempDir()
	run(t, dir, "tar", "-xf", only(t, dist+"/*.tar.gz"))
	return only(t, dir+"/pvegate_*")
}

// requireDemo runs the demo far from any source, as a user with no settings.
func requireDemo(t *testing.T, program string) {
	t.Helper()
	demo := command(t.TempDir(), program, "demo")
	demo.Env = []string{"HOME=" + t.TempDir()}
	require.Regexp(t, `10 of 10`, output(t, demo))
}

func TestTheArchiveRunsTheDemo(t *testing.T) {
	dist := release(t, "v1.0.0")
	require.Equal(t, 2, strings.Count(run(t, dist, "sha256sum", "--check", "SHA256SUMS"), ": OK"))
	dir := unpack(t, dist)
	require.Contains(t, run(t, dir, "./pvegate", "version"), "pvegate v1.0.0 ")
	require.FileExists(t, dir+"/docs/install.md")
	require.Contains(t, run(t, dir, "./pvegate", "__complete", "serve", "--acme-challenge", ""), "dns-01")
	run(t, dir, testenv.Program(t, "bash"), "-n", "completions/pvegate.bash")
	requireDemo(t, dir+"/pvegate")
}

func TestAReleaseHasEveryPartWithItsChecksum(t *testing.T) {
	dist := wholeRelease(t)
	want := []string{
		"pvegate-1.0.0.tgz", "pvegate_1.0.0_amd64.deb", "pvegate_1.0.0_arm64.deb", "pvegate_1.0.0_image.tar",
		"pvegate_1.0.0_linux_amd64.tar.gz", "pvegate_1.0.0_linux_arm64.tar.gz",
	}
	require.ElementsMatch(t, want, strings.Fields(strings.ReplaceAll(run(t, dist, "sha256sum", "--check", "SHA256SUMS"), ": OK", "")))
	require.ElementsMatch(t, append(want, "SHA256SUMS"), strings.Fields(run(t, dist, "ls", "-A")))
	require.Contains(t, render(t, dist+"/"+want[0], "settings: {upstream: pve1}"), "image: registry.example.com/pvegate:v1.0.0\n")
}

func TestTheWorkflowPassesActionlint(t *testing.T) {
	require.Empty(t, run(t, checkout, testenv.Program(t, "actionlint"), ".github/workflows/release.yml"))
}

func TestOneCommitAlwaysGivesTheSameRelease(t *testing.T) {
	first := readFile(t, release(t, "v1.0.0")+"/SHA256SUMS")
	require.Equal(t, strings.TrimSpace(first), run(t, repository(t, "v1.0.0"), "TARGETS=linux/"+runtime.GOARCH, "deploy/release", t.TempDir()))
}

func TestGoInstallFromAGitURLRunsTheDemo(t *testing.T) {
	const module = "github.com/pvegate/pvegate"
	dir := t.TempDir()
	// Dependencies come from the machine's module cache, into a new one that the made-up tag cannot outlive.
	run(t, dir, "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+repository(t, "v1.0.0")+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
		"GIT_ALLOW_PROTOCOL=file", "GONOPROXY="+module, "GOSUMDB=off", "GOPROXY=file://"+run(t, dir, "go", "env", "GOMODCACHE")+"/cache/download",
		"GOMODCACHE="+dir+"/modules", "GOBIN="+dir, "GOFLAGS=-trimpath -modcacherw", "CGO_ENABLED=0",
		"go", "install", module+"/cmd/pvegate@latest")
	require.Contains(t, run(t, dir, "./pvegate", "version"), "pvegate v1.0.0 ")
	requireDemo(t, dir+"/pvegate")
}
