package pvesim_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/textproto"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/luthermonson/go-proxmox"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/pvegate/pvegate/internal/pvesim"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	form      = "application/x-www-form-urlencoded"
	vms       = "/nodes/pve1/qemu/"
	clonePath = vms + "9000/clone"
	localLock = "can't lock file '/var/lock/pve-manager/pve-storage-local-lvm' - got timeout"
	cfsLock   = "cfs-lock 'storage-shared' error: got lock request timeout"
)

// cluster is two nodes with templates 9000 on local-lvm and 9001 on shared, seen with one credential.
type cluster struct {
	*pvesim.Sim
	t    testing.TB
	ctx  context.Context
	auth []string
}

func start(t testing.TB, adjust ...func(*pvesim.Config)) cluster {
	t.Helper()
	cfg := pvesim.Config{Nodes: []string{"pve1", "pve2"}, Timings: pvesim.Fast()}
	for _, f := range adjust {
		f(&cfg)
	}
	sim, err := pvesim.Start(cfg)
	require.NoError(t, err)
	t.Cleanup(sim.Close)
	sim.AddTemplate("pve1", 9000, "local-lvm")
	sim.AddTemplate("pve1", 9001, "shared")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return cluster{Sim: sim, t: t, ctx: ctx}.as(sim.RootToken())
}

func (c cluster) as(token pvesim.Token) cluster { return c.with("Authorization: " + token.Header()) }

func (c cluster) with(headers ...string) cluster {
	c.auth = headers
	return c
}

func (c cluster) client(token pvesim.Token) *proxmox.Client {
	return proxmox.NewClient(c.URL()+"/api2/json", proxmox.WithHTTPClient(c.Client()), proxmox.WithAPIToken(token.ID, token.Secret))
}

func (c cluster) until(condition func() bool) {
	c.t.Helper()
	require.NoError(c.t, c.WaitFor(c.ctx, condition))
}

type answer struct {
	status string // the status line after the protocol
	header textproto.MIMEHeader
	body   string
}

// wire is a connection that sends bytes as they are and reads replies without judging them.
type wire struct {
	*tls.Conn
	t  testing.TB
	in *textproto.Reader
}

func (c cluster) dial() wire {
	c.t.Helper()
	conn, err := tls.Dial("tcp", c.Nodes()[0].Addr(), c.TLSConfig())
	require.NoError(c.t, err)
	c.t.Cleanup(func() { _ = conn.Close() })
	require.NoError(c.t, conn.SetDeadline(time.Now().Add(time.Minute)))
	return wire{conn, c.t, textproto.NewReader(bufio.NewReader(conn))}
}

func (w wire) send(text string) wire {
	w.t.Helper()
	_, err := io.WriteString(w, text)
	require.NoError(w.t, err)
	return w
}

func (w wire) read() answer {
	w.t.Helper()
	line, err := w.in.ReadLine()
	require.NoError(w.t, err)
	header, err := w.in.ReadMIMEHeader()
	require.NoError(w.t, err)
	length, _ := strconv.Atoi(header.Get("Content-Length"))
	body := make([]byte, length)
	_, err = io.ReadFull(w.in.R, body)
	require.NoError(w.t, err)
	_, status, _ := strings.Cut(line, " ")
	return answer{status, header, string(body)}
}

func (w wire) requireClosed() {
	w.t.Helper()
	_, err := w.in.R.ReadByte()
	require.ErrorIs(w.t, err, io.EOF)
}

func (c cluster) text(method, target, contentType, body string, headers ...string) string {
	headers = append(headers, c.auth...)
	if contentType != "" {
		headers = append(headers, "Content-Type: "+contentType)
	}
	if body != "" {
		headers = append(headers, "Content-Length: "+strconv.Itoa(len(body)))
	}
	return fmt.Sprintf("%s %s HTTP/1.1\r\n%s\r\n\r\n%s", method, target, strings.Join(append(headers, "Host: pve"), "\r\n"), body)
}

func (c cluster) raw(method, target, contentType, body string, headers ...string) answer {
	c.t.Helper()
	w := c.dial()
	defer w.Close()
	return w.send(c.text(method, target, contentType, body, headers...)).read()
}

func (c cluster) call(method, path, body string) answer {
	c.t.Helper()
	return c.raw(method, "/api2/json"+path, form, body)
}

func data[T any](t testing.TB, a answer) T {
	t.Helper()
	require.Equal(t, "200 OK", a.status, a.body)
	var envelope struct{ Data T }
	require.NoError(t, json.Unmarshal([]byte(a.body), &envelope))
	return envelope.Data
}

// begin makes a call that starts a task, and returns its UPID.
func (c cluster) begin(method, path, body string) string {
	c.t.Helper()
	return data[string](c.t, c.call(method, path, body))
}

func (c cluster) end(upid string) pvesim.Task {
	c.t.Helper()
	task, err := c.WaitTask(c.ctx, upid)
	require.NoError(c.t, err)
	return task
}

func (c cluster) run(method, path, body string) pvesim.Task {
	c.t.Helper()
	return c.end(c.begin(method, path, body))
}

func (c cluster) ok(method, path, body string) pvesim.Task {
	c.t.Helper()
	task := c.run(method, path, body)
	require.Equal(c.t, "OK", task.ExitStatus, task.Log)
	return task
}

func (c cluster) config(vmid int) map[string]string {
	c.t.Helper()
	g, exists := c.Guest(vmid)
	require.True(c.t, exists, "guest %d", vmid)
	return g.Config
}

func (c cluster) orphans() (ids []string) {
	for _, v := range c.Orphans() {
		ids = append(ids, v.ID)
	}
	return ids
}
