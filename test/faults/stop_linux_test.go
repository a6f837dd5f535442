package faults

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/luthermonson/go-proxmox"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func TestSIGTERMAnswersEveryClientAndHandsOverToAPeer(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	f := realFleet(t, rig.Options{Replicas: 1, YAML: "copies: [local-lvm=1]"})
	f.Sim.AddGuest(pvesim.Guest{VMID: 300})
	leaver, peer := f.serve(), f.serve()
	c := f.Root(rig.Terraform).At(leaver.URL)
	release := f.Sim.HoldTasks("qmclone")
	running := c.Data(c.Clone(200, ""))
	held := cloneLater(f.Ctx, c, 201, "")
	slowRead := trapRequest(t, f.Rig, pvesim.Pass, func(r pvesim.Request) bool { return r.Is(pvesim.RouteResources) })
	read, write := make(chan *pve.Reply, 1), make(chan *pve.Reply, 1)
	go func() { read <- c.Get("cluster/resources") }()
	go func() { write <- c.Do(http.MethodPut, "nodes/pve1/qemu/300/config", "scsi1=local-lvm:1") }()
	leaver.await(`"queued"`, 3)
	receive(t, f.Rig, slowRead.caught)
	require.True(t, plainGet(t, f.Rig, leaver.Admin, "/readyz").OK())

	leaver.signal(syscall.SIGTERM)
	queued := issued(t, c, receive(t, f.Rig, held))
	require.Equal(t, http.StatusServiceUnavailable, plainGet(t, f.Rig, leaver.Admin, "/readyz").Status)
	require.True(t, receive(t, f.Rig, write).OK(), "a config write goes without its turn")
	slowRead.release()
	require.True(t, receive(t, f.Rig, read).OK())
	require.Zero(t, leaver.wait())
	require.NotContains(t, leaver.log(), `"warn"`)
	for _, record := range liveRecords(t, f.Rig) {
		require.True(t, core.JobIn(&record) == nil || !strings.Contains(leaver.log(), `"replica":"`+core.JobIn(&record).Attempt.Owner+`"`) && core.JobIn(&record).Reply.WaitsAt == "", "nothing waits for a lease to lapse")
	}

	c = c.At(peer.URL)
	release()
	require.Equal(t, "OK", c.Wait(running))
	require.Equal(t, "OK", c.Wait(queued))
	require.Equal(t, 2, f.Sim.Count(pvesim.RouteClone))
}

// balance runs HAProxy with the shipped settings, on loopback, and returns it and its URL.
func (f *fleet) balance(replicas []*process) (*process, string) {
	shipped, err := os.ReadFile("../../deploy/haproxy.cfg")
	require.NoError(f.t, err)
	addr := "127.0.0.1:" + testenv.FreePort(f.t)
	settings := regexp.MustCompile(`(?m)^\s+server .*$`).ReplaceAllString(string(shipped), "")
	settings = regexp.MustCompile(`(?m)^\s+bind .*$`).ReplaceAllString(settings, "\n    bind "+addr)
	for i, p := range replicas {
		settings += fmt.Sprintf("    server r%d %s port %s\n", i, strings.TrimPrefix(p.URL, "https://"), p.Admin[strings.LastIndex(p.Admin, ":")+1:])
	}
	file := filepath.Join(f.t.TempDir(), "haproxy.cfg")
	require.NoError(f.t, os.WriteFile(file, []byte(settings), 0o600))
	balancer := f.launch(nil, testenv.Program(f.t, "haproxy"), "-db", "-f", file)
	require.Eventually(f.t, func() bool {
		conn, err := tls.Dial("tcp", addr, f.TLS())
		return err == nil && conn.Close() == nil
	}, time.Minute, rig.PollEvery)
	return balancer, "https://" + addr
}

func TestRollingRestartBehindHAProxyFailsNoClient(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	testenv.Program(t, "haproxy")
	timings := pvesim.Fast()
	timings.Allocate, timings.Copy = 150*time.Millisecond, 300*time.Millisecond
	f := realFleet(t, rig.Options{Replicas: 1, Sim: pvesim.Config{Timings: timings}, YAML: "trusted-proxy: [127.0.0.1]"})
	replicas := []*process{f.serve(), f.serve()}
	balancer, front := f.balance(replicas)

	var workers sync.WaitGroup
	var enough atomic.Bool
	var made atomic.Int32
	defer workers.Wait()
	defer enough.Store(true)
	for i := range 8 {
		client := f.GoProxmox(front, f.Sim.RootToken(), proxmox.WithUserAgent([]string{rig.Capmox, rig.Terraform}[i%2]))
		workers.Go(func() {
			for !enough.Load() {
				if err := f.provision(client); err != nil {
					t.Errorf("a client failed: %v", err)
					return
				}
				made.Add(1)
			}
		})
	}
	progress := func() {
		goal := len(f.Sim.Created()) + 8
		f.AwaitSim("more clones are made", func() bool { return t.Failed() || len(f.Sim.Created()) >= goal })
	}
	for round := range 4 {
		progress()
		i := round % 2
		old, up, down := replicas[i], fmt.Sprintf("replicas/r%d is UP", i), fmt.Sprintf("replicas/r%d is DOWN", i)
		old.signal(syscall.SIGTERM)
		require.Zero(t, old.wait())
		balancer.awaitLog(down, func(log string) bool { return strings.LastIndex(log, down) > strings.LastIndex(log, up) })
		replicas[i] = f.serve("PVEGATE_LISTEN="+strings.TrimPrefix(old.URL, "https://"), "PVEGATE_ADMIN_LISTEN="+strings.TrimPrefix(old.Admin, "http://"))
		balancer.awaitLog(up, func(log string) bool { return strings.LastIndex(log, up) > strings.LastIndex(log, down) })
	}
	enough.Store(true)
	workers.Wait()
	require.Len(t, f.Sim.Created(), int(made.Load()))
	require.Equal(t, int(made.Load()), f.Sim.Count(pvesim.RouteClone))
	t.Logf("%d clones across four restarts", made.Load())
}

// provision clones as a tool would, with no retry of its own.
func (f *fleet) provision(client *proxmox.Client) error {
	template, err := client.NodeRef("pve1").VirtualMachine(f.Ctx, rig.Template)
	if err != nil {
		return err
	}
	_, task, err := template.Clone(f.Ctx, &proxmox.VirtualMachineCloneOptions{Full: true})
	if err != nil {
		return err
	}
	if err := task.Wait(f.Ctx, 4*rig.PollEvery, time.Minute); err != nil || task.IsSuccessful {
		return err
	}
	return fmt.Errorf("the task ended with %q", task.ExitStatus)
}
