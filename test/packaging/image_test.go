//go:build packaging && linux

package packaging

import (
	"debug/elf"
	"encoding/json"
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

// buildImage pulls nothing. In place of the golang image it gives the Dockerfile
// one that has this machine's /usr, Go and Go caches mounted in it.
func buildImage(t *testing.T, arch string) image {
	program := testenv.Program(t, "buildah")
	dir := once(t, "image-"+arch, func(dir string) {
		buildah := func(args ...string) string {
			return run(t, checkout, append([]string{"TMPDIR=" + dir, program, "--root", dir + "/store", "--runroot", dir + "/run", "--storage-driver", "vfs"}, args...)...)
		}
		paths := strings.Split(run(t, checkout, "go", "env", "GOROOT", "GOMODCACHE", "GOCACHE"), "\n")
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

		buildah("build", "--isolation", "chroot", "--pull-never", "--format", "docker", "--platform", "linux/"+arch, "--tag", "localhost/pvegate",
			"--build-arg", "BUILD_IMAGE=localhost/go", "--build-arg", "VERSION=v1.2.3",
			// Docker sets this itself, and buildah 1.28 does not.
			"--build-arg", "BUILDPLATFORM=linux/"+runtime.GOARCH,
			"-v", "/usr:/usr:ro", "-v", paths[0]+":/host/go:ro", "-v", paths[1]+":/host/modules:ro", "-v", paths[2]+":/host/cache", ".")
		writeFile(t, dir+"/inspect.json", buildah("inspect", "--type", "image", "localhost/pvegate"))
		container := buildah("from", "--pull-never", "--arch", arch, "localhost/pvegate")
		require.NoError(t, os.Symlink(buildah("mount", container), dir+"/rootfs"))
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
	img := buildImage(t, runtime.GOARCH)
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

func TestTheImageIsStaticForBothArchitectures(t *testing.T) {
	for arch, want := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		program, err := elf.Open(buildImage(t, arch).rootfs + "/usr/local/bin/pvegate")
		require.NoError(t, err)
		require.Equal(t, want, program.Machine)
		require.Nil(t, program.Section(".interp"))
		require.NoError(t, program.Close())
	}
}
