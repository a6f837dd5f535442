package main

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHealthcheckTellsAliveFromReady(t *testing.T) {
	admin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/healthz" {
			http.Error(w, "stopping", http.StatusServiceUnavailable)
		}
	}))
	defer admin.Close()
	t.Setenv("PVEGATE_ADMIN_LISTEN", admin.Listener.Addr().String())

	_, err := runRoot(t, "healthcheck")
	require.NoError(t, err)
	_, err = runRoot(t, "healthcheck", "--ready")
	require.EqualError(t, err, "/readyz answered 503: stopping")

	admin.Close()
	_, err = runRoot(t, "healthcheck")
	require.ErrorContains(t, err, "start `pvegate serve`")
}
