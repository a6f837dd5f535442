package testenv

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Kubernetes is a real API server on a real etcd, with no controllers and no nodes.
type Kubernetes struct {
	// Ctx ends with the test, or as soon as one of its programs does.
	Ctx                    context.Context
	URL, Token, Kubeconfig string
	Client                 *http.Client

	t      testing.TB
	cancel context.CancelFunc
}

// StartKubernetes runs the two programs until the test ends, and waits until they are ready.
func StartKubernetes(t testing.TB, etcd, apiServer string) *Kubernetes {
	t.Helper()
	dir, certificate, port := t.TempDir(), NewCertificate(t), FreePort(t)
	k := &Kubernetes{
		t: t, URL: "https://127.0.0.1:" + port, Token: rand.Text(), Kubeconfig: filepath.Join(dir, "kubeconfig"),
		Client: &http.Client{Timeout: time.Minute, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: certificate.Roots}}},
	}
	k.Ctx, k.cancel = context.WithCancel(t.Context())
	t.Cleanup(k.Client.CloseIdleConnections)

	tokens := filepath.Join(dir, "tokens.csv")
	require.NoError(t, os.WriteFile(tokens, []byte(k.Token+",test,test,system:masters\n"), 0o600))
	require.NoError(t, os.WriteFile(k.Kubeconfig, fmt.Appendf(nil, `
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]`, k.URL, certificate.CertFile, k.Token), 0o600))

	store, peer := "http://127.0.0.1:"+FreePort(t), "http://127.0.0.1:"+FreePort(t)
	k.Run(nil, etcd, "--data-dir="+filepath.Join(dir, "etcd"), "--unsafe-no-fsync",
		"--listen-client-urls="+store, "--advertise-client-urls="+store,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	k.Run(nil, apiServer, "--etcd-servers="+store, "--bind-address=127.0.0.1", "--secure-port="+port,
		// It will advertise loopback only if it need not publish itself as a Service's endpoint.
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=198.51.100.0/24",
		"--tls-cert-file="+certificate.CertFile, "--tls-private-key-file="+certificate.KeyFile, "--token-auth-file="+tokens,
		"--authorization-mode=RBAC", "--service-account-issuer="+k.URL,
		"--service-account-key-file="+certificate.CertFile, "--service-account-signing-key-file="+certificate.KeyFile)
	require.Eventually(t, func() bool { return k.Ctx.Err() != nil || k.has("/readyz") && k.has("/api/v1/namespaces/default") }, 4*time.Minute, 250*time.Millisecond)
	require.NoError(t, k.Ctx.Err())
	return k
}

func (k *Kubernetes) has(path string) bool {
	request, err := http.NewRequestWithContext(k.Ctx, http.MethodGet, k.URL+path, nil)
	if err != nil {
		return false
	}
	request.Header.Set("Authorization", "Bearer "+k.Token)
	response, err := k.Client.Do(request)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

// Run starts a program that inherits no variable, so that no setting of the user's can point it at a real cluster.
func (k *Kubernetes) Run(env []string, program string, args ...string) {
	k.t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = k.t.TempDir()
	cmd.Env = append([]string{"HOME=" + cmd.Dir, "TMPDIR=" + cmd.Dir}, env...)
	Background(k.t, cmd, k.cancel)
}
