package e2e

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/gorilla/websocket"
	"github.com/luthermonson/go-proxmox"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

func TestOtherCallsPassThroughUnchanged(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	root := r.Root(rig.Terraform)
	for _, path := range []string{
		"/", "/pve2/js/pvemanagerlib.js", "/no/such/file", "version", "storage", "nodes/pve1/qemu/9000/config",
		"nodes/pve1/qemu/777/config", "/api2/extjs/nodes/pve1/qemu/777/config", "nodes/pve1/qemu/9000/agent/get-osinfo",
		"cluster/resources?type=vm;colour=%zz", "nodes//pve1/qemu%2F9000/config/", "no/such/call", "//api2/json/version",
	} {
		want, got := root.At(r.Sim.URL()).Get(path), root.Get(path)
		require.Equal(t, want.Error(), got.Error(), path)
		require.Equal(t, string(want.Body), string(got.Body), path)
		for _, name := range []string{"Content-Type", "Cache-Control", "Server"} {
			require.Equal(t, want.Header[name], got.Header[name], path)
		}
	}
	require.EqualError(t, root.Get("nodes/pve1/qemu/777/config"), "500 Configuration file 'nodes/pve1/qemu-server/777.conf' does not exist")
}

func TestOnlyHTTP11IsSpokenAndChunksAreRefusedAsInProxmox(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	for _, base := range []string{r.Sim.URL(), r.URL(0)} {
		resp, err := r.HTTP().Post(base+"/api2/json/access/ticket", "", io.MultiReader(strings.NewReader("username=a")))
		require.NoError(t, err)
		resp.Body.Close()
		require.Equal(t, "HTTP/1.1 501 chunked transfer encoding not supported", resp.Proto+" "+resp.Status)
	}
}

func TestProxmoxLearnsTheClientsAddress(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	seen := make(chan string, 3)
	r.Sim.OnRequest(func(req pvesim.Request) pvesim.Fault {
		if req.Is(pvesim.RouteClone) || req.Path == "/nodes" {
			seen <- strings.Join(req.Header.Values("X-Forwarded-For"), ",")
		}
		return pvesim.Pass
	})
	liar := r.Root(rig.Terraform)
	liar.Header.Set("X-Forwarded-For", "192.0.2.1")
	require.True(t, liar.Get("nodes").OK())
	require.Equal(t, "127.0.0.1", <-seen)
	require.Equal(t, "127.0.0.1", <-seen, "the check of quorum, made with its credential")
	require.True(t, liar.Clone(200, "").OK())
	require.Equal(t, "127.0.0.1", <-seen)
}

func TestATicketLoginClonesOnlyWithItsCSRFToken(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	r.Sim.AddUser("ops@pve", "correct horse")
	r.Sim.Grant("ops@pve", "/", "Administrator", true)
	client := proxmox.NewClient(r.URL(0)+"/api2/json", proxmox.WithHTTPClient(r.HTTP()),
		proxmox.WithCredentials(&proxmox.Credentials{Username: "ops@pve", Password: "correct horse"}))
	require.NoError(t, clone(r.Ctx, client, "pve1", rig.Template, proxmox.VirtualMachineCloneOptions{}))
	require.Equal(t, "ops@pve", r.Events(event.JobQueued)[0].Caller)

	browser := r.Root("Mozilla/5.0") // The cookie must beat this token.
	login, err := pve.Decode[pve.Params](browser.Do(http.MethodPost, "access/ticket", "username=ops@pve&password=correct+horse"))
	require.NoError(t, err)
	browser.Header.Set("Cookie", "PVELangCookie=en; PVEAuthCookie="+url.QueryEscape(login.Data["ticket"]))
	require.EqualError(t, browser.Clone(300, ""), "401 Permission denied - invalid csrf token")
	require.Len(t, r.Events(event.JobQueued), 1)

	browser.Header.Set("CSRFPreventionToken", login.Data["CSRFPreventionToken"])
	reply := browser.Do(http.MethodPost, "/api2/extjs/nodes/pve1/qemu/9000/clone", "newid=300&full=1")
	require.Contains(t, string(reply.Body), `"success":1`)
	require.Equal(t, "OK", browser.Run(reply))
	j := r.Events(event.JobQueued)[1].Job
	require.Equal(t, "ops@pve", j.Asked.Caller)
	require.Equal(t, job.Prompt, j.Step().Class)
}

// gated yields nothing more until it is opened.
type gated struct {
	open <-chan struct{}
	io.Reader
}

func (g gated) Read(p []byte) (int, error) {
	<-g.open
	return g.Reader.Read(p)
}

func TestUploadsAndDownloadsAreStreamed(t *testing.T) {
	t.Parallel()
	const size = 24 << 20
	r := rig.Start(t, rig.Options{})
	defer busy(r)()
	sum := sha256.New()
	_, _ = io.Copy(sum, pvesim.DownloadContent(size))

	upload := func(token pvesim.Token, endSent <-chan struct{}) int {
		const head = "--b\r\nContent-Disposition: form-data; name=\"content\"\r\n\r\niso\r\n" +
			"--b\r\nContent-Disposition: form-data; name=\"filename\"; filename=\"big.iso\"\r\n\r\n"
		const tail = "\r\n--b--\r\n"
		body := io.MultiReader(strings.NewReader(head), pvesim.DownloadContent(size), gated{endSent, strings.NewReader(tail)})
		req, err := http.NewRequestWithContext(r.Ctx, http.MethodPost, r.URL(0)+"/api2/json/nodes/pve1/storage/local/upload", body)
		require.NoError(t, err)
		req.ContentLength = int64(len(head) + size + len(tail))
		req.Header = http.Header{"Authorization": {token.Header()}, "Content-Type": {"multipart/form-data; boundary=b"}}
		resp, err := r.HTTP().Do(req)
		require.NoError(t, err)
		resp.Body.Close()
		return resp.StatusCode
	}
	// Proxmox's refusal arrives before the body has ended, which no buffering proxy could manage.
	end := make(chan struct{})
	require.Equal(t, http.StatusUnauthorized, upload(pvesim.Token{ID: "root@pam!root", Secret: "wrong"}, end))
	close(end)
	require.Equal(t, http.StatusOK, upload(r.Sim.RootToken(), end))
	r.AwaitSim("the image is stored", func() bool {
		for _, volume := range r.Sim.Volumes() {
			if volume.SHA256 == hex.EncodeToString(sum.Sum(nil)) {
				return true
			}
		}
		return false
	})

	reply := r.Root(rig.Terraform).Get("nodes/pve1/storage/local/file-restore/download?filepath=Lw&volume=local:iso/big.iso")
	downloaded := sha256.Sum256(reply.Body)
	require.True(t, bytes.Equal(sum.Sum(nil), downloaded[:]), reply.Reason)
}

func TestWebsocketsAreTunnelled(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	root := r.Root(rig.K8sProxmox)
	console, err := pve.Decode[pve.Params](root.Do(http.MethodPost, "nodes/pve1/qemu/9000/termproxy", ""))
	require.NoError(t, err)
	address := fmt.Sprintf("wss://%s/api2/json/nodes/pve1/qemu/9000/vncwebsocket?port=%s&vncticket=%s",
		r.Gates[0].Addr(), console.Data["port"], url.QueryEscape(console.Data["ticket"]))
	socket, resp, err := (&websocket.Dialer{TLSClientConfig: r.TLS()}).DialContext(r.Ctx, address, root.Header)
	require.NoError(t, err)
	defer resp.Body.Close()
	defer socket.Close()
	for _, message := range []string{"ls\n", "HTTP/1.1 200 OK\r\n\r\n"} {
		require.NoError(t, socket.WriteMessage(websocket.BinaryMessage, []byte(message)))
		_, echo, err := socket.ReadMessage()
		require.NoError(t, err)
		require.Equal(t, message, string(echo))
	}
}

func TestAFailedRelayNeverLooksLikeSuccessToGoProxmox(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	r.Sim.Inject(pvesim.RoutePutConfig, 3, pvesim.Drop596)
	write := func(c rig.Caller) error { return c.Do(http.MethodPut, "nodes/pve1/qemu/9000/config", "cores=2") }
	require.EqualError(t, write(r.Root(rig.Capmox)), "500 Connection timed out")
	require.EqualError(t, write(r.Root(rig.Karpenter)), "500 Connection timed out")
	require.EqualError(t, write(r.Root(rig.Terraform)), "596 Connection timed out")
}
