package demo

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/admin/client"
	"github.com/pvegate/pvegate/internal/certs"
	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/gateway"
	"github.com/pvegate/pvegate/internal/pvesim"
)

// side is a simulated cluster, and the address at which tools reach it.
type side struct {
	sim       *pvesim.Sim
	addr      string
	caFile    string
	transport *http.Transport
	closers   []func()
}

func (s *side) close() {
	s.transport.CloseIdleConnections()
	for _, release := range slices.Backward(s.closers) {
		release()
	}
}

// RoundTrip sends a request to this side, wherever it was addressed.
func (s *side) RoundTrip(r *http.Request) (*http.Response, error) {
	r.URL.Host = s.addr
	return s.transport.RoundTrip(r)
}

func startDirect(listen string) (*side, error) {
	sim, err := pvesim.Start(pvesim.Config{Nodes: nodes, Timings: pvesim.Real().Scaled(pace), Listen: map[string]string{node: listen}, KeepTasks: 1000})
	if err != nil {
		return nil, fmt.Errorf("cannot start the simulator: %w", err)
	}
	sim.AddTemplate(node, template, "local-lvm")
	transport := &http.Transport{TLSClientConfig: sim.TLSConfig(), IdleConnTimeout: time.Second}
	return &side{sim: sim, addr: sim.Node(node).Addr(), transport: transport, closers: []func(){sim.Close}}, nil
}

func startProxied(ctx context.Context, o Options) (*side, error) {
	s, err := startDirect(o.SimulatorListen)
	if err != nil {
		return nil, err
	}
	if err := s.addProxy(ctx, o.Listen); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// addProxy reads none of the user's settings, so the demo can never reach a real cluster or store.
func (s *side) addProxy(ctx context.Context, listen string) error {
	dir, err := os.MkdirTemp("", "pvegate-demo-")
	if err != nil {
		return err
	}
	s.closers = append(s.closers, func() { _ = os.RemoveAll(dir) })
	settings, err := config.Load(nil, []string{
		"PVEGATE_UPSTREAM=" + s.sim.URL(), "PVEGATE_UPSTREAM_FINGERPRINT=" + s.sim.Node(node).Fingerprint(),
		"PVEGATE_LISTEN=" + listen, "PVEGATE_ADMIN_LISTEN=127.0.0.1:0", "PVEGATE_DATA_DIR=" + dir,
	})
	if err != nil {
		return err
	}
	gate, err := gateway.Start(ctx, gateway.Options{Settings: settings, Log: zerolog.Nop(), Tune: func(p *limits.Policy) {
		p.LockTimeout = s.sim.Timings().StorageLockTimeout
	}})
	if err != nil {
		return err
	}
	s.closers = append(s.closers, gate.Close)

	exported, err := certs.ReadExported(settings.TLS.ExportDir)
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(exported.PEM)
	s.transport.TLSClientConfig = &tls.Config{RootCAs: roots, ServerName: "localhost"}
	s.addr, s.caFile = client.Dialable(gate.Addr().String()), filepath.Join(dir, "ca.pem")
	return os.WriteFile(s.caFile, exported.PEM, 0o600)
}
