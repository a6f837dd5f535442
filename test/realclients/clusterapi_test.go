package realclients

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

var (
	secrets         = resource{"", "v1", "secrets"}
	clusters        = resource{"cluster.x-k8s.io", "v1beta2", "clusters"}
	machines        = resource{"cluster.x-k8s.io", "v1beta2", "machines"}
	addressPools    = resource{"ipam.cluster.x-k8s.io", "v1alpha2", "inclusterippools"}
	addressClaims   = resource{"ipam.cluster.x-k8s.io", "v1beta2", "ipaddressclaims"}
	addresses       = resource{"ipam.cluster.x-k8s.io", "v1beta2", "ipaddresses"}
	proxmoxClusters = resource{"infrastructure.cluster.x-k8s.io", "v1alpha2", "proxmoxclusters"}
	proxmoxMachines = resource{"infrastructure.cluster.x-k8s.io", "v1alpha2", "proxmoxmachines"}
)

const (
	capmoxPool  = "capmox"
	diskStorage = "local-lvm"
)

// management is a management cluster whose only real controller is capmox. Its methods do what
// Cluster API's core, bootstrap and address controllers would, as far as capmox depends on them.
type management struct {
	*kubernetes
	*rig.Rig
	// wanted names the machines that have been added and not removed, oldest first.
	wanted []string
	joined map[string]bool
	made   int
	leased int
	// allowedNodes, if any, are those over which capmox spreads a cluster's machines.
	allowedNodes []string
}

// startManagement runs capmox through pvegate, with the least privileges that it documents.
func startManagement(t *testing.T, config string) *management {
	t.Helper()
	m := newManagement(t, rig.Options{YAML: config})
	m.runCapmox(endpoint{m.URL(0), m.CAPEM, m.Sim.PoolToken(capmoxPool)})
	return m
}

// newManagement starts all but capmox.
func newManagement(t *testing.T, o rig.Options) *management {
	t.Helper()
	program(t, "PVEGATE_TEST_CAPMOX")
	etcd, apiServer := program(t, "PVEGATE_TEST_ETCD"), program(t, "PVEGATE_TEST_KUBE_APISERVER")
	definitions := filepath.SplitList(os.Getenv("PVEGATE_TEST_CRDS"))
	if len(definitions) == 0 {
		testenv.Skip(t, "PVEGATE_TEST_CRDS is not set")
	}
	o.Sim.Timings, o.Patience = pvesim.Real(), 5*kubePatience
	o.Sim.Timings.Copy = time.Second
	m := &management{Rig: rig.Start(t, o), joined: map[string]bool{}}
	m.kubernetes = startKubernetes(t, etcd, apiServer)
	m.install(definitions, clusters, machines, addressPools, addressClaims, addresses, proxmoxClusters, proxmoxMachines)
	m.create(secrets, "kind: Secret\nmetadata: {name: bootstrap}\nstringData: {format: cloud-config, value: '#cloud-config'}")
	return m
}

func (m *management) runCapmox(at endpoint) {
	m.t.Helper()
	ca := filepath.Join(m.t.TempDir(), "ca.pem")
	require.NoError(m.t, os.WriteFile(ca, at.ca, 0o600))
	// Its webhooks, probes and metrics would listen on every interface.
	m.Run([]string{"PROXMOX_URL=" + at.url, "PROXMOX_TOKEN=" + at.token.ID, "PROXMOX_SECRET=" + at.token.Secret},
		program(m.t, "PVEGATE_TEST_CAPMOX"), "--kubeconfig="+m.Kubeconfig, "--proxmox-insecure=false", "--proxmox-root-cert-file="+ca,
		"--enable-webhooks=false", "--health-probe-bind-address=0", "--diagnostics-address=0")
}

func (m *management) addCluster(name string) {
	m.t.Helper()
	m.create(proxmoxClusters, fmt.Sprintf(`kind: ProxmoxCluster
metadata: {name: %s}
spec:
  controlPlaneEndpoint: {host: 203.0.113.2, port: 6443}
  ipv4Config: {addresses: [203.0.113.10-203.0.113.250], prefix: 24, gateway: 203.0.113.1}
  dnsServers: [203.0.113.1]
  allowedNodes: [%s]
  schedulerHints: {memoryAdjustment: 0}`, name, strings.Join(m.allowedNodes, ", ")))
	m.adoptCluster(name)
}

// adoptCluster gives a ProxmoxCluster its Cluster, and returns once capmox has made its address pool.
func (m *management) adoptCluster(name string) {
	m.t.Helper()
	uid := m.create(clusters, fmt.Sprintf(`kind: Cluster
metadata: {name: %[1]s}
spec:
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: ProxmoxCluster, name: %[1]s}`, name))
	m.must(http.MethodPatch, proxmoxClusters.path()+"/"+name, fmt.Sprintf(
		`{"metadata": {"ownerReferences": [{"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "name": %q, "uid": %q}]}}`, name, uid))
	m.await(func() error {
		for _, c := range m.list(proxmoxClusters) {
			if !c.Status.Initialization.Provisioned {
				return fmt.Errorf("cluster %s is not provisioned: %v", c.Metadata.Name, c.Status.Conditions)
			}
		}
		return nil
	})
	m.setStatus(clusters, name, `{"initialization": {"infrastructureProvisioned": true}}`)
}

// add asks for n more machines in a cluster, and returns their names.
func (m *management) add(cluster string, n int) []string {
	m.t.Helper()
	return m.addWith(cluster, n, fmt.Sprintf(`
  sourceNode: %s
  templateID: %d
  pool: %s
  full: true
  numCores: 4
  memoryMiB: 2048
  disks: {bootVolume: {disk: scsi0, sizeGb: 20}}
  network: {networkDevices: [{name: net0, bridge: vmbr0, defaultIPv4: true}]}`, node, rig.Template, capmoxPool))
}

// addWith is add for ProxmoxMachines with this spec.
func (m *management) addWith(cluster string, n int, spec string) []string {
	m.t.Helper()
	var names []string
	for range n {
		m.made++
		name := fmt.Sprintf("%s-%d", cluster, m.made)
		uid := m.create(machines, fmt.Sprintf(`kind: Machine
metadata: {name: %[1]s, labels: {cluster.x-k8s.io/cluster-name: %[2]s}}
spec:
  clusterName: %[2]s
  bootstrap: {dataSecretName: bootstrap}
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: ProxmoxMachine, name: %[1]s}`, name, cluster))
		m.create(proxmoxMachines, fmt.Sprintf(`kind: ProxmoxMachine
metadata:
  name: %[1]s
  labels: {cluster.x-k8s.io/cluster-name: %[2]s}
  ownerReferences: [{apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine, name: %[1]s, uid: %[3]q}]
spec: %[4]s`, name, cluster, uid, spec))
		names = append(names, name)
	}
	m.wanted = append(m.wanted, names...)
	return names
}

// remove asks for machines to go. capmox's finalizer keeps each until it believes that its VM has gone.
func (m *management) remove(names ...string) {
	m.t.Helper()
	for _, name := range names {
		m.must(http.MethodDelete, proxmoxMachines.path()+"/"+name, "")
	}
	m.wanted = slices.DeleteFunc(slices.Clone(m.wanted), func(name string) bool { return slices.Contains(names, name) })
}

// until plays the other controllers until check accepts every ProxmoxMachine.
func (m *management) until(check func(object) error) {
	m.t.Helper()
	m.await(func() error {
		m.leaseAddresses()
		var errs []error
		for _, machine := range m.list(proxmoxMachines) {
			m.tend(machine)
			if err := check(machine); err != nil {
				errs = append(errs, fmt.Errorf("%s %w: %v", machine.Metadata.Name, err, machine.provisioning()))
			}
		}
		return errors.Join(errs...)
	})
}

// converge waits until capmox calls every wanted machine ready, and has let the others go.
func (m *management) converge() {
	m.t.Helper()
	m.until(func(machine object) error { return errors.Join(ready(machine), notLeaving(machine)) })
}

func ready(machine object) error {
	if !machine.leaving() && !machine.Status.Initialization.Provisioned {
		return errors.New("is not ready")
	}
	return nil
}

func notLeaving(machine object) error {
	if machine.leaving() {
		return errors.New("has not gone")
	}
	return nil
}

func (o object) leaving() bool { return o.Metadata.DeletionTimestamp != "" }

// provisioning is the condition in which capmox keeps the step that a machine has reached.
func (o object) provisioning() condition {
	for _, c := range o.Status.Conditions {
		if c.Type == "VirtualMachineProvisioned" {
			return c
		}
	}
	return condition{}
}

func (m *management) tend(machine object) {
	m.t.Helper()
	name, step := machine.Metadata.Name, machine.provisioning()
	require.NotContains(m.t, []string{"TaskFailed", "VMProvisionFailed"}, step.Reason, "capmox has given %s up for good: %s", name, step.Message)
	switch {
	case machine.leaving() || m.joined[name]:
	case machine.Status.Initialization.Provisioned:
		// Once the machine's node has joined, capmox takes its cloud-init image away.
		m.joined[name] = true
		m.setStatus(machines, name, fmt.Sprintf(`{"nodeRef": {"name": %q}, "conditions": [
			{"type": "Available", "status": "True", "reason": "Available", "message": "", "lastTransitionTime": %q}]}`,
			name, time.Now().Format(time.RFC3339)))
	default:
		// Any change to the Machine wakes capmox, which would otherwise pause for 10 s at each step.
		m.must(http.MethodPatch, machines.path()+"/"+name, fmt.Sprintf(`{"metadata": {"annotations": {"woken": "%d"}}}`, time.Now().Unix()))
	}
}

func (m *management) leaseAddresses() {
	m.t.Helper()
	for _, claim := range m.list(addressClaims) {
		if name := claim.Metadata.Name; claim.Status.AddressRef.Name == "" {
			m.create(addresses, fmt.Sprintf(`kind: IPAddress
metadata: {name: %[1]s}
spec: {address: 203.0.113.%[2]d, prefix: 24, gateway: 203.0.113.1, claimRef: {name: %[1]s}, poolRef: %[3]s}`, name, 10+m.leased, claim.Spec.PoolRef))
			m.setStatus(addressClaims, name, fmt.Sprintf(`{"addressRef": {"name": %q}}`, name))
			m.leased++
		}
	}
}
