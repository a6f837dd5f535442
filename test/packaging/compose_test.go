//go:build packaging && linux

package packaging

import (
	"crypto/tls"
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/pvegate/pvegate/test/testenv"
)

// service is part of what `docker compose config` prints.
type service struct {
	Command     []string
	Environment map[string]*string
	Healthcheck struct{ Test []string }
	Ports       []struct{ Target json.Number }
	Volumes     []volume
	Tmpfs       []string
}

type volume struct{ Type, Source, Target string }

// compose has Docker Compose check the file and resolve it with the given .env, if any.
func compose(t *testing.T, dotenv string, flags ...string) map[string]service {
	dir := t.TempDir()
	writeFile(t, dir+"/docker-compose.yml", readFile(t, checkout+"/docker-compose.yml"))
	if dotenv != "" {
		writeFile(t, dir+"/.env", dotenv)
	}
	resolved := run(t, dir, slices.Concat([]string{testenv.Program(t, "docker-compose")}, flags, []string{"config", "--format", "json"})...)
	var project struct{ Services map[string]service }
	require.NoError(t, json.Unmarshal([]byte(resolved), &project))
	return project.Services
}

func (s service) container(t *testing.T, img image) machine {
	var env []string
	for name, value := range s.Environment {
		if value != nil {
			env = append(env, name+"="+*value)
		}
	}
	writable := s.Tmpfs
	for _, volume := range s.Volumes {
		writable = append(writable, volume.Target)
		if volume.Type == "bind" {
			// A runtime makes the mount point. No other test minds an empty directory in the image.
			require.NoError(t, os.MkdirAll(img.rootfs+volume.Target, 0o755))
		}
	}
	m := img.container(t, env, writable...)
	for _, volume := range s.Volumes {
		if volume.Type == "bind" {
			require.NoError(t, os.MkdirAll(volume.Source, 0o755))
			require.NoError(t, unix.Mount(volume.Source, m.path(volume.Target), "", unix.MS_BIND, ""))
		}
	}
	return m
}

func TestTheComposeServicesCloneAndKeepTheirStateOverARestart(t *testing.T) {
	testenv.Program(t, "redis-server")
	img := buildImage(t)
	sim, node := startProxmox(t, "")
	services := compose(t, strings.NewReplacer(
		"PVEGATE_UPSTREAM=", "PVEGATE_UPSTREAM="+node.URL()+"/api2/json",
		"PVEGATE_TLS_NAME=", "PVEGATE_TLS_NAME=gate.example.com",
		"\n", "\r\n",
	).Replace(readFile(t, checkout+"/.env.example")))
	require.Len(t, services, 2, "the demo runs only when asked for")
	redis, pvegate := services["redis"], services["pvegate"]
	require.Empty(t, redis.Ports)

	c, redisVolume := pvegate.container(t, img), t.TempDir()
	up := func() (down func()) {
		store := start(t, command(redisVolume, redis.Command...))
		require.Eventually(t, func() bool { return command("", redis.Healthcheck.Test[1:]...).Run() == nil }, patience, tick)
		server := start(t, c.command(slices.Concat(img.Entrypoint, pvegate.Command)...))
		c.await(pvegate.Healthcheck.Test[1:]...)
		return func() {
			for line := range strings.Lines(readFile(t, server.log)) {
				if strings.Contains(line, `"level":"warn"`) {
					require.Contains(t, line, node.Fingerprint(), "only the first sight of the certificate is worth a warning")
				}
			}
			require.NoError(t, server.stop())
			require.NoError(t, store.stop())
		}
	}

	down := up()
	api := newClient(t, sim, "127.0.0.1:"+pvegate.Ports[0].Target.String(), "gate.example.com", c.run("pvegate", "cert"))
	api.clone(t)
	reserved := api.reserve(t)
	require.NotEqual(t, "0", run(t, "", "redis-cli", "dbsize"))
	down()

	up()
	require.Greater(t, api.reserve(t), reserved)
	api.clone(t)

	// There has been no config file so far. Like an editor, this puts a new file in the old one's place.
	file := pvegate.Volumes[slices.IndexFunc(pvegate.Volumes, func(v volume) bool { return v.Type == "bind" })].Source + "/pvegate.yaml"
	for _, first := range []string{"5000", "6000"} {
		writeFile(t, file+".new", "id-range: "+first+"-8000")
		require.NoError(t, os.Rename(file+".new", file))
		require.Contains(t, c.run("pvegate", "reload"), "id-range")
		require.Equal(t, first, api.reserve(t))
	}
}

func TestTheComposeDemoNeedsNoSettings(t *testing.T) {
	img := buildImage(t)
	demo := compose(t, "", "--profile", "demo")["demo"]
	server := start(t, demo.container(t, img).command(slices.Concat(img.Entrypoint, demo.Command)...))
	token := server.printed(`\w+@\w+![\w-]+=[\w-]+`)

	request, err := http.NewRequest(http.MethodGet, "https://127.0.0.1:"+demo.Ports[0].Target.String()+"/api2/json/cluster/nextid", nil)
	require.NoError(t, err)
	request.Header.Set("Authorization", "PVEAPIToken="+token)
	response, err := (&http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}).RoundTrip(request)
	require.NoError(t, err)
	response.Body.Close()
	require.Equal(t, http.StatusOK, response.StatusCode)
	require.NoError(t, server.stop())
}
