//go:build packaging && linux

package packaging

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/pvegate/pvegate/test/testenv"
)

// manifest has the fields of a ConfigMap or a workload that decide what runs.
type manifest struct {
	Kind     string
	Metadata struct{ Name, Namespace string }
	Data     map[string]string
	Spec     struct {
		Template struct {
			Spec struct{ Containers []podContainer }
		}
	}
}

type podContainer struct {
	Command, Args []string
	EnvFrom       []struct {
		ConfigMapRef struct{ Name string } `yaml:"configMapRef"`
	} `yaml:"envFrom"`
	Env []struct {
		Name, Value string
		ValueFrom   struct {
			Secret struct{ Key string } `yaml:"secretKeyRef"`
			Field  struct {
				Path string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
		} `yaml:"valueFrom"`
	}
	Ports []struct {
		Name   string
		Number string `yaml:"containerPort"`
	}
	Readiness struct {
		Exec    struct{ Command []string }
		HTTPGet struct{ Path, Port string } `yaml:"httpGet"`
	} `yaml:"readinessProbe"`
}

// parseManifests keys them by kind and name.
func parseManifests(t *testing.T, text string) map[string]manifest {
	manifests := map[string]manifest{}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var m manifest
		err := decoder.Decode(&m)
		if errors.Is(err, io.EOF) {
			return manifests
		}
		require.NoError(t, err)
		manifests[m.Kind+"/"+m.Metadata.Name] = m
	}
}

// pod resolves a workload's container as the kubelet would: its variables, and $(NAME) in them and in its command.
func pod(manifests map[string]manifest, workload string, secret map[string]string) (c podContainer, env []string) {
	m := manifests[workload]
	c = m.Spec.Template.Spec.Containers[0]
	var references []string
	expand := func(s string) string { return strings.NewReplacer(references...).Replace(s) }
	set := func(name, value string) {
		env, references = append(env, name+"="+value), append(references, "$("+name+")", value)
	}
	for _, from := range c.EnvFrom {
		for name, value := range manifests["ConfigMap/"+from.ConfigMapRef.Name].Data {
			set(name, value)
		}
	}
	fields := map[string]string{"metadata.namespace": cmp.Or(m.Metadata.Namespace, "default")}
	for _, v := range c.Env {
		set(v.Name, expand(v.Value)+secret[v.ValueFrom.Secret.Key]+fields[v.ValueFrom.Field.Path])
	}
	for i, word := range c.Command {
		c.Command[i] = expand(word)
	}
	return c, env
}

func (c podContainer) address(port string) string {
	for _, p := range c.Ports {
		if p.Name == port {
			// Not 127.0.0.1: the kubelet and the Service come in by the pod's own address.
			return "127.0.0.2:" + p.Number
		}
	}
	return ""
}

func TestTheKubernetesPodsCloneUnderTheServicesName(t *testing.T) {
	testenv.Program(t, "redis-server")
	img := buildImage(t)
	sim, node := startProxmox(t, "")
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(checkout+"/deploy/kubernetes")))
	writeFile(t, dir+"/kustomization.yaml", strings.NewReplacer(
		"UPSTREAM=", "UPSTREAM="+node.URL(), "FINGERPRINT=", "FINGERPRINT="+node.Fingerprint(),
	).Replace(readFile(t, dir+"/kustomization.yaml")))

	manifests := parseManifests(t, run(t, dir, testenv.Program(t, "kubectl"), "kustomize"))
	secret := map[string]string{"secret-key": strings.Repeat("5e", 32), "redis-password": "0123abcd"}

	redis, env := pod(manifests, "StatefulSet/pvegate-redis", secret)
	start(t, command(t.TempDir(), redis.Command...))
	require.Eventually(t, func() bool { return command("", slices.Concat(env, redis.Readiness.Exec.Command)...).Run() == nil }, patience, tick)
	require.Error(t, command("", redis.Readiness.Exec.Command...).Run(), "Redis must want its password")

	pvegate, env := pod(manifests, "Deployment/pvegate", secret)
	var api client
	// The second pod starts with an empty volume, and must present what the first did.
	for i := range 2 {
		c := img.container(t, env, "/var/lib/pvegate")
		server := start(t, c.command(slices.Concat(img.Entrypoint, pvegate.Args)...))
		awaitOK(t, "http://"+pvegate.address(pvegate.Readiness.HTTPGet.Port)+pvegate.Readiness.HTTPGet.Path)
		if i == 0 {
			api = newClient(t, sim, pvegate.address("https"), "pvegate.capmox-system.svc", c.run("pvegate", "cert"))
		}
		api.clone(t)
		require.NoError(t, server.stop())
	}
}

func awaitOK(t *testing.T, url string) {
	t.Helper()
	probe := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	require.Eventually(t, func() bool {
		response, err := probe.Get(url)
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}, patience, tick, "%s never answered 200", url)
}
