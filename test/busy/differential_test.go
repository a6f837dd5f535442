package busy

import (
	"flag"
	"fmt"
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
	scripts   = flag.Int("scripts", 3, "how many scripts each kind of client runs")
	firstSeed = flag.Int("seed", 1, "the first script's seed")
)

var everyClient = []habits{terraform, packer, karpenter, k8sProxmox, csi, capmox, ansible, webUI}

const scriptLength = 12

// Each script runs as it was drawn, and again with just the waits that it needs to succeed directly.
func TestWhatSucceedsDirectlySucceedsThroughPvegate(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for i, h := range everyClient {
		for n := range *scripts {
			seed := *firstSeed + n*len(everyClient) + i
			t.Run(fmt.Sprintf("%s/seed=%d", h.name, seed), func(t *testing.T) {
				t.Parallel()
				script := writeScript(uint64(seed), scriptLength)
				direct := play(t, true, h, script)
				compare(t, script, direct, play(t, false, h, script))
				if direct.succeeded() {
					return
				}
				for !direct.succeeded() {
					require.True(t, addWaits(script, direct), "the script fails by itself: %s\n%q", script, direct.outcomes)
					direct = play(t, true, h, script)
				}
				compare(t, script, direct, play(t, false, h, script))
			})
		}
	}
}

// addWaits does what a script's author would: it waits before the first call that failed on each guest.
func addWaits(script []step, r result) (added bool) {
	failed := map[int]bool{}
	for i, s := range script {
		if r.outcomes[i] != ok && !failed[s.vmid] && i > 0 {
			added = added || !script[i-1].awaited
			failed[s.vmid], script[i-1].awaited = true, true
		}
	}
	return added
}

// result is how each call of a script ended, and what the script left.
type result struct {
	outcomes []string
	guests   []pvesim.Guest
	disks    []pvesim.Volume
}

func (r result) succeeded() bool {
	return !slices.ContainsFunc(r.outcomes, func(outcome string) bool { return outcome != ok })
}

func compare(t *testing.T, script []step, direct, proxied result) {
	var listing strings.Builder
	worse, astray := 0, map[int]bool{}
	for i, s := range script {
		mark := " "
		switch {
		case proxied.outcomes[i] == ok:
		case direct.outcomes[i] != ok: // from here on the guest is not as the script expects, either way
			astray[s.vmid] = true
		case !astray[s.vmid]:
			worse, mark = worse+1, "!"
		}
		fmt.Fprintf(&listing, "%s %s\n      direct: %s | pvegate: %s\n", mark, s, direct.outcomes[i], proxied.outcomes[i])
	}
	require.Zero(t, worse, "the marked calls fail only through pvegate:\n%s", &listing)
	if direct.succeeded() {
		require.Equal(t, direct.guests, proxied.guests, listing.String())
		require.Equal(t, direct.disks, proxied.disks, listing.String())
	}
}

// player runs a script on a cluster where time passes only while the client waits.
// Until then every allocation, copy and other piece of work stands still, and no
// lock times out, so the speed of the machine does not decide what a call meets.
type player struct {
	*scene
	clients  map[actor]client
	gates    []func()
	sent     []answer
	senders  []client
	outcomes []string // of the first calls in sent
}

func play(t *testing.T, direct bool, h habits, script []step) result {
	p := &player{scene: start(t, rig.Options{})}
	p.direct = direct
	p.clients = map[actor]client{self: p.client(h), neighbour: p.client(capmox), outsider: p.outsider()}
	p.Sim.AddGuest(pvesim.Guest{VMID: containerTemplate, Container: true, Template: true, Config: map[string]string{"rootfs": "local-lvm:1"}})
	p.Sim.AddFile("pve1", containerImage, 1<<20)
	p.Sim.UpdateTimings(func(t *pvesim.Timings) { t.TaskStart, t.Free = 0, 0 }) // neither has a gate

	p.freeze()
	for _, s := range script {
		if s.by == outsider {
			p.letTimePass()
		}
		waited := p.send(s)
		p.AwaitSim("each task has gone as far as it can", func() bool { return p.stuck() >= p.Sim.Stats().RunningTasks })
		if waited || s.awaited {
			p.letTimePass()
		}
	}
	p.letTimePass()
	return p.result()
}

func (p *player) freeze() {
	p.gates = []func(){p.Sim.HoldAllocations(""), p.Sim.HoldCopies(""), p.Sim.HoldWork("")}
}

func (p *player) thaw() {
	for _, open := range p.gates {
		open()
	}
}

// letTimePass lets everything that has been asked for so far run to its end.
func (p *player) letTimePass() {
	p.thaw()
	for i := len(p.outcomes); i < len(p.sent); i++ {
		p.outcomes = append(p.outcomes, p.senders[i].wait(p.sent[i]))
	}
	require.NoError(p.t, p.Sim.WaitIdle(p.Ctx))
	p.freeze()
}

// stuck counts the tasks and calls that stand at a gate or wait for a lock.
func (p *player) stuck() int {
	stats := p.Sim.Stats()
	n := stats.AtWork + stats.ConfigLockWaiters
	for _, storage := range p.Sim.Storages() {
		st := p.Sim.StorageStats("pve1", storage.ID)
		n += st.Allocating + st.Copies + st.Waiters
	}
	return n
}

// send makes a step's call, and thaws the cluster if the client is kept waiting for the answer.
func (p *player) send(s step) (waited bool) {
	c, answered := p.clients[s.by], make(chan answer, 1)
	go func() { answered <- c.send(s.call) }()
	for {
		select {
		case a := <-answered:
			p.sent, p.senders = append(p.sent, a), append(p.senders, c)
			return waited
		case <-time.After(rig.PollEvery):
		}
		if !waited && p.keptWaiting(c, s) {
			waited = true
			p.thaw()
		}
	}
}

// keptWaiting is false for a call that pvegate owes an issued task ID: that must come while the cluster stands still.
func (p *player) keptWaiting(c client, s step) bool {
	if p.stuck() > p.Sim.Stats().RunningTasks {
		return true
	}
	mayBeHeld := !p.direct && s.by != outsider && (c.held || s.taskless)
	return mayBeHeld && slices.ContainsFunc(p.overview().Jobs, func(j shownJob) bool { return j.State == "queued" })
}

func (p *player) result() result {
	r := result{outcomes: p.outcomes, guests: p.Sim.Guests()}
	for i, g := range r.guests {
		r.guests[i].MadeBy = ""
		for _, random := range []string{"net0", "smbios1", "vmgenid", "meta"} {
			delete(g.Config, random)
		}
	}
	r.disks = slices.DeleteFunc(p.Sim.Volumes(), func(v pvesim.Volume) bool { return v.Content == "backup" }) // named by the time
	return r
}
