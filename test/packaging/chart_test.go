//go:build packaging && linux

package packaging

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/testenv"
)

const (
	chart = checkout + "/deploy/chart"
	// least is the fewest values with which the chart installs.
	least = "image: {repository: registry.example.com/pvegate}\nsettings: {upstream: pve1}\n"
	// serviceMonitors stands in for the Prometheus operator's definition.
	serviceMonitors = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: servicemonitors.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {plural: servicemonitors, kind: ServiceMonitor}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`
)

func withInput(cmd *exec.Cmd, input string) *exec.Cmd {
	cmd.Stdin = strings.NewReader(input)
	return cmd
}

func helmTemplate(t *testing.T, chart, values string) *exec.Cmd {
	return withInput(command("", testenv.Program(t, "helm"), "template", "gate", chart, "--values", "-"), values)
}

func render(t *testing.T, chart, values string) string {
	return output(t, helmTemplate(t, chart, values))
}

func TestTheKustomizeFilesAreWhatTheChartGives(t *testing.T) {
	testenv.Program(t, "helm")
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(checkout+"/deploy")))
	run(t, dir, "kubernetes/render")
	for _, name := range []string{"/kubernetes/pvegate.yaml", "/kubernetes/redis.yaml"} {
		require.Equal(t, readFile(t, dir+name), readFile(t, checkout+"/deploy"+name), "run deploy/kubernetes/render")
	}
}

func TestTheChartRefusesValuesThatCouldNotWork(t *testing.T) {
	for values, want := range map[string]string{
		"settings: {upstream: pve1}": "set image.repository",
		"image: {repository: x}":     "set settings.upstream",
		least + "replicas: 2":        "only one replica can use a volume",
		least + "store: redis":       "name it in existingSecret",
		least + "replicaCount: 2":    "replicaCount",
		"image: {repository: x}\nsettings: {upstream: pve1, redis-url: x}": "is a secret",
	} {
		said, err := helmTemplate(t, chart, values).CombinedOutput()
		require.Error(t, err, values)
		require.Contains(t, string(said), want)
	}
}

func TestTheChartsPodOnAVolumeClonesAndKeepsItsState(t *testing.T) {
	img := buildImage(t)
	sim, node := startProxmox(t, "")
	manifests := parseManifests(t, render(t, chart, fmt.Sprintf(
		"image: {repository: x}\nfiles: {ca.pem: %q}\nsettings: {upstream: [%q], upstream-ca: ca.pem, tls-name: [gate.example.com], queue-length: 2000000}",
		sim.CAPEM(), node.Addr())))
	pvegate, env := pod(manifests, "Deployment/gate", nil)
	require.NoError(t, os.MkdirAll(img.rootfs+"/config", 0o755))
	c := img.container(t, env, "/var/lib/pvegate", "/config")
	for name, text := range manifests["ConfigMap/gate-config"].Data {
		writeFile(t, c.path("/config/"+name), text)
	}
	var trusted string
	for _, name := range []string{"gate.default.svc", "gate.example.com"} {
		server := start(t, c.command(slices.Concat(img.Entrypoint, pvegate.Args)...))
		awaitOK(t, "http://"+pvegate.address(pvegate.Readiness.HTTPGet.Port)+pvegate.Readiness.HTTPGet.Path)
		if trusted == "" {
			trusted = c.run("pvegate", "cert")
		}
		newClient(t, sim, pvegate.address("https"), name, trusted).clone(t)
		require.NoError(t, server.stop())
	}
}

// cluster is an API server that runs no pods. Its namespaces warn of any pod that is not of the strictest class.
type cluster struct {
	t   *testing.T
	env []string
}

func (c cluster) run(input string, program string, args ...string) string {
	c.t.Helper()
	return output(c.t, withInput(command("", slices.Concat(c.env, []string{testenv.Program(c.t, program)}, args)...), input))
}

func (c cluster) kubectl(line string) string {
	c.t.Helper()
	return c.run("", "kubectl", append(strings.Fields(line), "--warnings-as-errors")...)
}

func (c cluster) namespace(name string) {
	c.kubectl("create namespace " + name)
	c.kubectl("label namespace " + name + " pod-security.kubernetes.io/warn=restricted")
}

func TestARealAPIServerTakes(t *testing.T) {
	server := testenv.StartKubernetes(t, testenv.Program(t, "etcd"), testenv.Program(t, "kube-apiserver"))
	env := []string{"KUBECONFIG=" + server.Kubeconfig, "HOME=" + t.TempDir()}

	t.Run("the chart with each store, and an upgrade of it", func(t *testing.T) {
		c := cluster{t, env}
		c.run(serviceMonitors, "kubectl", "apply", "-f", "-")
		c.kubectl("wait --for=condition=established crd/servicemonitors.monitoring.coreos.com")
		for store, want := range map[string]string{
			"volume":         "PersistentVolumeClaim/gate",
			"redis":          "PodDisruptionBudget/gate StatefulSet/gate-redis Service/gate-redis NetworkPolicy/gate-redis",
			"external-redis": "PodDisruptionBudget/gate",
		} {
			c.namespace(store)
			values := least + "existingSecret: mine\nserviceMonitor: {enabled: true}\nstore: " + store
			c.run(render(t, chart, values), "kubectl", "-n", store, "apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-")
			c.run(values, "helm", "install", "gate", chart, "-n", store, "--values", "-")
			c.run(values, "helm", "upgrade", "gate", chart, "-n", store, "--values", "-", "--set", "image.tag=next,service.type=LoadBalancer")
			want += " Deployment/gate Service/gate Service/gate-metrics ServiceMonitor/gate ConfigMap/gate-config"
			require.ElementsMatch(t, strings.Fields(want), c.objects(store, "{.kind}/{.metadata.name}"))
		}
		c.run("", "helm", "uninstall", "gate", "-n", "volume")
		require.Equal(t, []string{"PersistentVolumeClaim/"}, c.objects("volume", "{.kind}/{.metadata.deletionTimestamp}"))
	})

	t.Run("today's kustomize files over those of the last release", func(t *testing.T) {
		c, old := cluster{t, env}, t.TempDir()
		c.namespace("capmox-system")
		run(t, checkout, "git", "archive", "-o", old+"/old.tar", "ddb5823:deploy/kubernetes")
		run(t, old, "tar", "-xf", "old.tar")
		c.kubectl("apply -k " + old)
		c.kubectl(`-n capmox-system patch service pvegate -p {"spec":{"type":"LoadBalancer"}}`)
		const identity = "{.metadata.uid}/{.spec.type}/{.spec.clusterIP}"
		before := c.objects("capmox-system", identity)
		require.Len(t, before, 7)
		c.kubectl("apply -k " + checkout + "/deploy/kubernetes")
		require.ElementsMatch(t, before, c.objects("capmox-system", identity))
	})
}

// objects prints some fields of each object in a namespace.
func (c cluster) objects(namespace, fields string) []string {
	kinds := "deployments,statefulsets,services,configmaps,persistentvolumeclaims,poddisruptionbudgets,networkpolicies"
	if c.kubectl("get crd -o name") != "" {
		kinds += ",servicemonitors"
	}
	return strings.Fields(c.run("", "kubectl", "-n", namespace, "get", kinds, "-o", "jsonpath={range .items[*]}"+fields+" {end}"))
}
