//go:build packaging && linux

package packaging

import (
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/testenv"
)

// image is the Dockerfile's result: its files, and what a runtime is told about it.
type image struct {
	rootfs               string
	User                 string
	Env, Entrypoint, Cmd []string
	Volumes              map[string]struct{}
	Healthcheck          struct{ Test []string }
}

// offlineBuildah returns a buildah that pulls nothing. In place of the golang image it gives
// the Dockerfile one that has this machine's /usr, Go and Go caches mounted in it.
func offlineBuildah(t *testing.T) string {
	program := testenv.Program(t, "buildah")
	return once(t, "buildah", func(dir string) {
		paths := strings.Split(run(t, checkout, "go", "env", "GOROOT", "GOMODCACHE", "GOCACHE"), "\n")
		writeFile(t, dir+"/buildah", fmt.Sprintf(`#!/bin/sh
if [ "$1" = build ]; then
	shift
	set -- build --isolation chroot --pull-never --build-arg BUILD_IMAGE=localhost/go \
		-v /usr:/usr:ro -v '%[3]s:/host/go:ro' -v '%[4]s:/host/modules:ro' -v '%[5]s:/host/cache' "$@"
fi
TMPDIR='%[2]s' exec '%[1]s' --root '%[2]s/store' --runroot '%[2]s/run' --storage-driver vfs "$@"
`, program, dir, paths[0], paths[1], paths[2]))
		buildah := func(args ...string) string { return run(t, dir, append([]string{dir + "/buildah"}, args...)...) }
		base := buildah("from", "scratch")
		files := buildah("mount", base)
		for _, name := range []string{"bin", "lib", "lib64"} {
			require.NoError(t, os.Symlink("usr/"+name, filepath.Join(files, name)))
		}
		const roots = "/etc/ssl/certs/ca-certificates.crt"
		writeFile(t, files+roots, readFile(t, roots))
		require.NoError(t, os.Mkdir(files+"/tmp", 0o777))
		buildah("config", "-e", "PATH=/host/go/bin:/usr/bin", "-e", "GOMODCACHE=/host/modules", "-e", "GOCACHE=/host/cache", "-e", "GOPROXY=off", base)
		buildah("commit", "--quiet", base, "localhost/go")
	}) + "/buildah"
}

// buildImage builds the Dockerfile for this machine, as Compose would.
func buildImage(t *testing.T) image {
	program := offlineBuildah(t)
	dir := once(t, "image", func(dir string) {
		buildah := func(args ...string) string { return run(t, checkout, append([]string{program}, args...)...) }
		buildah("build", "--format", "docker", "--platform", "linux/"+runtime.GOARCH, "--tag", "localhost/pvegate", "--build-arg", "VERSION=v1.2.3",
			"--build-arg", "BUILDPLATFORM=linux/"+runtime.GOARCH, ".") // Docker sets this itself, and buildah 1.28 does not.
		writeFile(t, dir+"/inspect.json", buildah("inspect", "--type", "image", "localhost/pvegate"))
		require.NoError(t, os.Symlink(buildah("mount", buildah("from", "--pull-never", "localhost/pvegate")), dir+"/rootfs"))
	})
	var inspected struct{ Docker struct{ Config image } }
	require.NoError(t, json.Unmarshal([]byte(readFile(t, dir+"/inspect.json")), &inspected))
	inspected.Docker.Config.rootfs = dir + "/rootfs"
	return inspected.Docker.Config
}

// container sets the image up as a runtime would with a read-only root: its user,
// its environment and the given additions, and only the given directories writable.
func (i image) container(t *testing.T, env []string, writable ...string) machine {
	m := newMachine(t, i.rootfs).as(i.User)
	m.env = slices.Concat(i.Env, env)
	writeFile(t, m.path("/etc/hosts"), "127.0.0.1 localhost redis pvegate-redis\n")
	m.freeze(writable...)
	return m
}

func TestTheImageServesACloneAsItsOwnUser(t *testing.T) {
	img := buildImage(t)
	sim, node := startProxmox(t, "")
	require.Contains(t, img.Volumes, "/var/lib/pvegate")
	c := img.container(t, []string{"PVEGATE_UPSTREAM=" + node.Addr(), "PVEGATE_UPSTREAM_FINGERPRINT=" + node.Fingerprint()}, "/var/lib/pvegate")
	require.NotZero(t, c.user.Uid)
	require.Contains(t, c.run("pvegate", "version"), "pvegate v1.2.3 ")
	require.Contains(t, readFile(t, c.path("/etc/ssl/certs/ca-certificates.crt")), "BEGIN CERTIFICATE")
	require.NoFileExists(t, c.path("/bin/sh"))

	require.Equal(t, "CMD", img.Healthcheck.Test[0])
	healthcheck := img.Healthcheck.Test[1:]
	require.Error(t, c.command(healthcheck...).Run())
	server := start(t, c.command(slices.Concat(img.Entrypoint, img.Cmd)...))
	c.await(healthcheck...)

	newClient(t, sim, "127.0.0.1:8006", "localhost", c.run("pvegate", "cert")).clone(t)
	require.NoError(t, server.stop())
}

func TestTheReleasedImageIsStaticForBothArchitectures(t *testing.T) {
	archive, buildah := only(t, wholeRelease(t)+"/*_image.tar"), offlineBuildah(t)
	for arch, want := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		files := run(t, "", buildah, "mount", run(t, "", buildah, "from", "--quiet", "--arch", arch, "oci-archive:"+archive))
		program, err := elf.Open(files + "/usr/local/bin/pvegate")
		require.NoError(t, err)
		require.Equal(t, want, program.Machine)
		require.Nil(t, program.Section(".interp"))
		require.NoError(t, program.Close())
		if arch == runtime.GOARCH {
			require.Contains(t, run(t, "", files+"/usr/local/bin/pvegate", "version"), "pvegate v1.0.0 ")
		}
	}
}
