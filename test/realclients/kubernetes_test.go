package realclients

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/testenv"
)

const (
	// kubePatience bounds each wait. capmox's longest pause is a minute, after a failed task.
	kubePatience = 4 * time.Minute
	kubePoll     = 500 * time.Millisecond
)

// resource is a kind of object, as the API server's paths name it.
type resource struct{ group, version, plural string }

func (r resource) path() string {
	if r.group == "" {
		return "/api/" + r.version + "/namespaces/default/" + r.plural
	}
	return "/apis/" + r.group + "/" + r.version + "/namespaces/default/" + r.plural
}

// object has the fields that the tests read, of whichever kind has them.
type object struct {
	Metadata struct{ Name, UID, DeletionTimestamp string }
	Spec     struct {
		VirtualMachineID int
		PoolRef          json.RawMessage
	}
	Status struct {
		Initialization struct{ Provisioned bool }
		AddressRef     struct{ Name string }
		Conditions     []condition
	}
}

type condition struct{ Type, Status, Reason, Message string }

// kubernetes reads and writes the objects of an API server.
type kubernetes struct {
	*testenv.Kubernetes
	t *testing.T
}

func startKubernetes(t *testing.T, etcd, apiServer string) *kubernetes {
	return &kubernetes{testenv.StartKubernetes(t, etcd, apiServer), t}
}

// install defines resources from the files that controller-gen writes, in whichever directory has them.
func (k *kubernetes) install(dirs []string, resources ...resource) {
	k.t.Helper()
	for _, r := range resources {
		name := r.group + "_" + r.plural + ".yaml"
		var definition []byte
		for _, dir := range dirs {
			if content, err := os.ReadFile(filepath.Join(dir, name)); err == nil {
				definition = content
			}
		}
		require.NotEmpty(k.t, definition, "none of %q has %s", dirs, name)
		k.must(http.MethodPost, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", string(definition))
	}
	for _, r := range resources {
		k.awaitPath(r.path())
	}
}

// send takes YAML, or for a PATCH a JSON merge patch.
func (k *kubernetes) send(method, path, body string) ([]byte, error) {
	req, err := http.NewRequestWithContext(k.Ctx, method, k.URL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+k.Token)
	req.Header.Set("Content-Type", "application/yaml")
	if method == http.MethodPatch {
		req.Header.Set("Content-Type", "application/merge-patch+json")
	}
	resp, err := k.Client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if resp.StatusCode >= http.StatusBadRequest {
		return nil, fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, reply)
	}
	return reply, err
}

func (k *kubernetes) must(method, path, body string) []byte {
	k.t.Helper()
	reply, err := k.send(method, path, body)
	require.NoError(k.t, err)
	return reply
}

// create returns the new object's UID. It adds the apiVersion to the YAML.
func (k *kubernetes) create(r resource, yaml string) string {
	k.t.Helper()
	version := strings.TrimPrefix(r.group+"/"+r.version, "/")
	var made object
	require.NoError(k.t, json.Unmarshal(k.must(http.MethodPost, r.path(), "apiVersion: "+version+"\n"+yaml), &made))
	return made.Metadata.UID
}

func (k *kubernetes) setStatus(r resource, name, status string) {
	k.t.Helper()
	k.must(http.MethodPatch, r.path()+"/"+name+"/status", `{"status":`+status+`}`)
}

func (k *kubernetes) list(r resource) []object {
	k.t.Helper()
	var list struct{ Items []object }
	require.NoError(k.t, json.Unmarshal(k.must(http.MethodGet, r.path(), ""), &list))
	return list.Items
}

// await polls until check returns nil, and fails with its last error.
func (k *kubernetes) await(check func() error) {
	k.t.Helper()
	ctx, cancel := context.WithTimeout(k.Ctx, kubePatience)
	defer cancel()
	for err := check(); err != nil; err = check() {
		select {
		case <-time.After(kubePoll):
		case <-ctx.Done():
			require.FailNow(k.t, "gave up waiting", "%v", err)
		}
	}
}

func (k *kubernetes) awaitPath(path string) {
	k.t.Helper()
	k.await(func() error {
		_, err := k.send(http.MethodGet, path, "")
		return err
	})
}
