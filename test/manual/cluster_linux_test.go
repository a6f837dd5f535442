package manual

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/luthermonson/go-proxmox"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

// cluster is the simulated Proxmox that the pages assume: node pve1, template 9000,
// and the token that docs/clients.md makes.
type cluster struct {
	*pvesim.Sim
	address string
	token   pvesim.Token
}

func newCluster(t *testing.T) cluster {
	sim, err := pvesim.Start(pvesim.Config{})
	require.NoError(t, err)
	t.Cleanup(sim.Close)
	sim.AddTemplate("pve1", 9000, "local-lvm")
	sim.SetOption(9000, "agent", "") // Terraform would wait for the guest's address.
	granted := regexp.MustCompile(`pveum role add Provision --privs "(.*)"`).FindStringSubmatch(read(t, checkout+"docs/clients.md"))
	require.NotNil(t, granted)
	token := sim.AddToken("ci@pve!provision", false)
	for privilege := range strings.FieldsSeq(granted[1]) {
		sim.Grant("ci@pve", "/", privilege, true)
	}
	return cluster{sim, sim.Node("pve1").Addr(), token}
}

// client is a tool that trusts one CA.
type client struct {
	t   *testing.T
	api *proxmox.Client
}

func newClient(t *testing.T, address, ca string, token pvesim.Token) client {
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM([]byte(ca)))
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}
	return client{t, proxmox.NewClient("https://"+address+"/api2/json",
		proxmox.WithHTTPClient(&http.Client{Transport: transport, Timeout: patience}), proxmox.WithAPIToken(token.ID, token.Secret))}
}

func (c client) nextID() (vmid string) {
	c.t.Helper()
	require.NoError(c.t, c.api.Get(c.t.Context(), "/cluster/nextid", &vmid))
	return vmid
}

// clone makes a VM with the next ID, and returns that.
func (c client) clone() string {
	c.t.Helper()
	vmid := c.nextID()
	require.NoError(c.t, c.cloneTo(vmid))
	return vmid
}

// cloneTo returns the refusal, if there is one.
func (c client) cloneTo(vmid string) error {
	c.t.Helper()
	var upid proxmox.UPID
	if err := c.api.Post(c.t.Context(), "/nodes/pve1/qemu/9000/clone", map[string]string{"newid": vmid, "name": "web"}, &upid); err != nil {
		return err
	}
	task := proxmox.NewTask(upid, c.api)
	require.NoError(c.t, task.Wait(c.t.Context(), tick, patience))
	require.Equal(c.t, "OK", task.ExitStatus)
	return nil
}
