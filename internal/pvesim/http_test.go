package pvesim_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

const nextID = "/api2/json/cluster/nextid"

func TestErrorsCloseTheConnection(t *testing.T) {
	c := start(t)
	for text, status := range map[string]string{
		c.text("HEAD", nextID, "", ""):                                              "501 method 'HEAD' not available",
		c.text("GET", nextID, form, "vmid=100"):                                     "501 Unexpected content for method 'GET'",
		c.text("POST", clone, form, "", "Transfer-Encoding: chunked") + "0\r\n\r\n": "501 chunked transfer encoding not supported",
		c.text("GET", nextID+"?vmid=9000", "", ""):                                  invalid,
		c.text("GET", nextID, "", "", "no colon here"):                              "506 unable to parse request header",
		c.text("GET", "/a%0Db", "", ""):                                             "400 Bad Request",
		"PRI * HTTP/2.0\r\n\r\n":                                                    "506 http protocol version 2.0 not supported",
		"hello\r\n":                                                                 "400 bad request",
	} {
		w := c.dial().send(text)
		a := w.read()
		require.Equal(t, status, a.status)
		require.Equal(t, []string{"close"}, a.header["Connection"])
		w.requireClosed()
	}
}

func TestConnectionServesAHundredRequestsDespiteTheDoubledHeader(t *testing.T) {
	c := start(t)
	w := c.dial()
	require.Equal(t, []string{"Keep-Alive"}, w.send(c.text("GET", nextID, "", "")).read().header["Connection"])
	status := c.text("GET", "/api2/json"+vms+"9000/status/current", "", "")
	for range 98 {
		require.Equal(t, []string{"close", "Keep-Alive"}, w.send(status).read().header["Connection"])
	}
	require.Equal(t, []string{"close"}, w.send(status).read().header["Connection"])
	w.requireClosed()
	require.Equal(t, 1, c.Stats().Connections)
	require.Equal(t, 100, c.Stats().Total())
}

func TestOversizedHeadersGetSilenceUntilTheIdleTimeout(t *testing.T) {
	c := start(t)
	lines := func(n int) []string { return strings.Fields(strings.Repeat("X:a ", n)) }
	require.Equal(t, "200 OK", c.raw("GET", nextID, "", "", lines(60)...).status)
	for _, headers := range [][]string{lines(61), {"X: " + strings.Repeat("a", 8<<10)}} {
		c.UpdateTimings(func(t *pvesim.Timings) { t.IdleTimeout = time.Minute })
		w := c.dial().send(c.text("GET", nextID, "", "", headers...))
		c.UpdateTimings(func(t *pvesim.Timings) { t.IdleTimeout = 50 * time.Millisecond })
		_, _ = w.Write([]byte("\r\n")) // starts a read under the new timeout, unless one has ended already
		_, err := w.in.R.ReadByte()
		require.Error(t, err)
		c.until(func() bool { return c.Stats().OpenConnections == 0 })
	}
	require.Equal(t, 1, c.Count(pvesim.RouteNextID))
}

func TestExpectIsNeverAnswered(t *testing.T) {
	c := start(t)
	require.Equal(t, "200 OK", c.raw("POST", clone, form, "newid=100", "Expect: 100-continue").status)
}

func TestOnlyLargeRepliesAreCompressed(t *testing.T) {
	c := start(t)
	require.Empty(t, c.raw("GET", nextID, "", "", "Accept-Encoding: gzip").header.Get("Content-Encoding"))
	c.SeedGuests("pve1", 100, 20)
	a := c.raw("GET", "/api2/json/cluster/resources?type=vm", "", "", "Accept-Encoding: gzip")
	r, err := gzip.NewReader(strings.NewReader(a.body))
	require.NoError(t, err)
	body, err := io.ReadAll(r)
	require.NoError(t, err)
	require.Len(t, data[[]any](t, answer{status: a.status, body: string(body)}), 22)
}

func TestEachNodeHasItsOwnCertificateAndResumesSessions(t *testing.T) {
	c := start(t)
	for _, n := range c.Nodes() {
		cfg := c.TLSConfig()
		cfg.ClientSessionCache = tls.NewLRUClientSessionCache(1)
		client := &http.Client{Transport: &http.Transport{TLSClientConfig: cfg, DisableKeepAlives: true, ForceAttemptHTTP2: true}}
		for range 2 {
			res, err := client.Get(n.URL())
			require.NoError(t, err)
			page, err := io.ReadAll(res.Body)
			require.NoError(t, err)
			require.NoError(t, res.Body.Close())
			require.Equal(t, "HTTP/1.1", res.Proto)
			require.Contains(t, string(page), "NodeName: '"+n.Name()+"'")
			sum := fmt.Sprintf("%X", sha256.Sum256(res.TLS.PeerCertificates[0].Raw))
			require.Equal(t, sum, strings.ReplaceAll(n.Fingerprint(), ":", ""))
		}
	}
	require.NotEqual(t, c.Node("pve1").Fingerprint(), c.Node("pve2").Fingerprint())
	require.Equal(t, []int{4, 2}, []int{c.Stats().Handshakes, c.Stats().Resumed})
	require.Equal(t, "200 OK", c.with().raw("GET", "/pve2/js/pvemanagerlib.js", "", "").status)
}

func TestCallsForAnotherNodeAreRelayed(t *testing.T) {
	c := start(t)
	c.AddTemplate("pve2", 9002, "local-lvm")
	require.Equal(t, "pve2", c.ok("POST", "/nodes/pve2/qemu/9002/clone", "newid=100").Node)

	c.Node("pve2").Down()
	a := c.call("GET", "/nodes/pve2/qemu/100/config", "")
	require.Equal(t, [2]string{"595 No route to host", ""}, [2]string{a.status, a.body})
	_, err := tls.Dial("tcp", c.Node("pve2").Addr(), c.TLSConfig())
	require.Error(t, err)

	require.NoError(t, c.Node("pve2").Up())
	require.Equal(t, "200 OK", c.call("GET", "/nodes/pve2/qemu/100/config", "").status)
}

func TestThreeBusyWorkersStallACloneThatStillRuns(t *testing.T) {
	c := start(t)
	c.SeedGuests("pve1", 200, 3)
	c.UpdateTimings(func(t *pvesim.Timings) { t.StorageLockTimeout = time.Minute })
	release := c.HoldLock("pve1", "local")
	for id := 200; id < 203; id++ {
		c.dial().send(c.text("PUT", fmt.Sprint("/api2/json", vms, id, "/config"), form, "scsi0=local:1"))
	}
	c.until(func() bool { return c.StorageStats("pve1", "local").Waiters == 3 })

	c.UpdateTimings(func(t *pvesim.Timings) { t.RelayTimeout = 20 * time.Millisecond })
	require.Equal(t, "596 Connection timed out", c.call("POST", clonePath, "newid=100").status)
	require.Equal(t, "200 OK", c.call("GET", "/cluster/nextid", "").status, "pveproxy answers this itself")
	require.Empty(t, c.Tasks())
	release()
	c.until(func() bool { return len(c.Created()) == 1 })
}

func TestLostAndDroppedRequests(t *testing.T) {
	for fault, runs := range map[pvesim.Fault]int{pvesim.Drop: 0, pvesim.Drop596: 0, pvesim.LoseReplyEOF: 1, pvesim.LoseReply596: 1} {
		c := start(t)
		c.Inject(pvesim.RouteClone, 1, fault)
		if w := c.dial().send(c.text("POST", clone, form, "newid=100")); fault.Hangup {
			w.requireClosed()
		} else {
			require.Equal(t, "596 Connection timed out", w.read().status)
		}
		require.Len(t, c.Tasks(), runs)
		c.ok("POST", clonePath, "newid=101")
	}
	require.Panics(t, func() { start(t).Count("GET /cluster/next-id") })
}

func TestUploadAndDownloadAreStreamedWithoutTheLock(t *testing.T) {
	const size, storage = 3 << 20, "/api2/json/nodes/pve1/storage/local"
	c := start(t)
	defer c.HoldLock("pve1", "local")()
	file, err := io.ReadAll(pvesim.DownloadContent(size))
	require.NoError(t, err)
	body := "--b\r\nContent-Disposition: form-data; name=\"content\"\r\n\r\niso\r\n" +
		"--b\r\nContent-Disposition: form-data; name=\"filename\"; filename=\"a.iso\"\r\n\r\n" + string(file) + "\r\n--b--\r\n"
	upid := data[string](t, c.raw("POST", storage+"/upload", "multipart/form-data; boundary=b", body))
	require.Equal(t, "OK", c.end(upid).ExitStatus)
	require.Contains(t, c.Volumes(), pvesim.Volume{
		ID: "local:iso/a.iso", Node: "pve1", Storage: "local", Content: "iso", Format: "iso",
		Size: size, SHA256: fmt.Sprintf("%x", sha256.Sum256(file)),
	})
	a := c.raw("GET", storage+"/file-restore/download?volume=iso/a.iso&filepath=/", "", "")
	require.True(t, bytes.Equal(file, []byte(a.body)), a.status)
}

func TestConsoleEchoes(t *testing.T) {
	c := start(t)
	console := data[map[string]string](t, c.call("POST", "/nodes/pve1/termproxy", ""))
	path := "/nodes/pve1/vncwebsocket?port=" + console["port"] + "&vncticket="
	require.Equal(t, "401 permission denied - invalid PVEVNC ticket", c.call("GET", path+"wrong", "").status)

	dialer := websocket.Dialer{TLSClientConfig: c.TLSConfig()}
	socket, res, err := dialer.Dial("wss://"+c.Node("pve1").Addr()+"/api2/json"+path+url.QueryEscape(console["ticket"]),
		http.Header{"Authorization": {c.RootToken().Header()}})
	require.NoError(t, err)
	defer res.Body.Close()
	defer socket.Close()
	long := strings.Repeat("x", 100_000)
	for sent, want := range map[string]string{console["user"] + ":" + console["ticket"] + "\n": "OK", "ls": "ls", long: long} {
		require.NoError(t, socket.WriteMessage(websocket.BinaryMessage, []byte(sent)))
		_, got, err := socket.ReadMessage()
		require.NoError(t, err)
		require.Equal(t, want, string(got))
	}
}

func TestStartRefusesABadConfig(t *testing.T) {
	for want, cfg := range map[string]pvesim.Config{
		"invalid or repeated": {Nodes: []string{"a", "a"}},
		"unknown type":        {Storages: []pvesim.Storage{{ID: "a", Type: "tape"}}},
		"node b":              {Nodes: []string{"a", "b"}, Listen: map[string]string{"b": start(t).Node("pve1").Addr()}},
	} {
		_, err := pvesim.Start(cfg)
		require.ErrorContains(t, err, want)
	}
}
