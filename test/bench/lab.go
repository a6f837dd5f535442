package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pvegate/pvegate/internal/pvesim"
)

const (
	node     = "pve1"
	template = 9000
	// firstID is the first clone's. The clients number their own, so that direct runs lose no race for an ID.
	firstID = 100_000
)

// otherNodes are those that guests are sent to.
var otherNodes = []string{"pve2", "pve3"}

// lab holds what all rows share.
type lab struct {
	options
	dir string
	// keyPair is the certificate and key with which every proxy serves.
	keyPair string
}

func newLab(ctx context.Context, o options) (l *lab, err error) {
	l = &lab{options: o}
	if l.dir, err = os.MkdirTemp("", "pvegate-bench"); err != nil {
		return nil, err
	}
	if l.keyPair, err = l.newKeyPair(); err == nil && l.binary == "" {
		l.binary = filepath.Join(l.dir, "pvegate")
		build := exec.CommandContext(ctx, "go", "build", "-o", l.binary, "github.com/pvegate/pvegate/cmd/pvegate")
		build.Stderr = os.Stderr
		if err = build.Run(); err != nil {
			err = fmt.Errorf("cannot build pvegate (%w): run this in a checkout, or name a binary with --pvegate", err)
		}
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *lab) close() { _ = os.RemoveAll(l.dir) }

// file writes content under a new name, and returns the path.
func (l *lab) file(content string) (string, error) {
	path := filepath.Join(l.dir, rand.Text())
	return path, os.WriteFile(path, []byte(content), 0o600)
}

func (l *lab) newKeyPair() (string, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", err
	}
	cert := &x509.Certificate{
		Subject: pkix.Name{CommonName: "bench"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
	}
	certDER, certErr := x509.CreateCertificate(rand.Reader, cert, cert, key.Public(), key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		return "", err
	}
	return l.file(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})) +
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})))
}

// proxmox is an address at which Proxmox's API answers, directly or through a proxy.
type proxmox struct {
	url, caFile string
	// token is the value of the Authorization header.
	token string
	node  string
	vmid  int
}

// cluster is a simulated node with a template on its first storage.
type cluster struct {
	*pvesim.Sim
	proxmox
}

func (l *lab) simulate(timings pvesim.Timings, storages ...pvesim.Storage) (*cluster, error) {
	return l.simulateOn(nil, timings, storages...)
}

// simulateOn is simulate with further nodes.
func (l *lab) simulateOn(others []string, timings pvesim.Timings, storages ...pvesim.Storage) (*cluster, error) {
	sim, err := pvesim.Start(pvesim.Config{Nodes: append([]string{node}, others...), Timings: timings, Storages: storages})
	if err != nil {
		return nil, err
	}
	sim.AddTemplate(node, template, sim.Storages()[0].ID)
	caFile, err := l.file(string(sim.CAPEM()))
	if err != nil {
		sim.Close()
		return nil, err
	}
	return &cluster{sim, proxmox{sim.URL(), caFile, sim.RootToken().Header(), node, template}}, nil
}

// together makes n calls, so many at a time, and returns the first error.
func together(n, atOnce int, call func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i := range n {
		group.Go(func() error { return call(i) })
	}
	return group.Wait()
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
