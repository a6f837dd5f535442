package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

var (
	chaosOps  = flag.Int("faults.ops", 1000, "operations in the fault test")
	chaosSeed = flag.Uint64("faults.seed", 1, "seed of its operations and faults")
)

const (
	replicaCount = 3
	workerCount  = 24
	// opsPerFault spaces the faults out.
	opsPerFault = 100
	// slowReply is how long Proxmox sits on some requests.
	slowReply = time.Second
)

// chaos is three replicas under load, and the record of what happened.
type chaos struct {
	*fleet
	*history
	seed     uint64
	replicas [replicaCount]atomic.Pointer[process]
	redis    *testenv.SentinelGroup
	counts   map[string]int
	doubts   []doubt
}

func (c *chaos) replica(i int) *process { return c.replicas[i].Load() }

func (c *chaos) count(what string) { c.change(func() { c.counts[what]++ }) }

func newChaos(t *testing.T, o rig.Options, ops int, env func(replica int) []string) *chaos {
	o.Patience = 2*time.Minute + time.Duration(ops)*300*time.Millisecond
	o.Sim.Timings = pvesim.Fast()
	o.Sim.Timings.Copy, o.Sim.KeepTasks = 100*time.Millisecond, 5000
	c := &chaos{fleet: briskFleet(t, o), history: newHistory(), seed: *chaosSeed, counts: map[string]int{}}
	for i := range c.replicas {
		c.replicas[i].Store(c.serve(env(i)...))
	}
	c.loseReplies()
	return c
}

// loseReplies disturbs one write in twenty, and counts those that Proxmox acts on.
func (c *chaos) loseReplies() {
	random := rand.New(rand.NewPCG(c.seed, 0))
	c.Sim.OnRequest(func(r pvesim.Request) (fault pvesim.Fault) {
		if r.Method == http.MethodGet {
			return pvesim.Pass
		}
		var roll int
		c.change(func() { roll = random.IntN(100) })
		switch {
		case roll < 4:
			fault = []pvesim.Fault{pvesim.LoseReply596, pvesim.LoseReplyEOF, pvesim.Drop596, pvesim.Drop}[roll]
			c.count("replies lost")
		case roll == 4:
			time.Sleep(slowReply)
		}
		runs, name := c.clones, r.Params["name"]
		request := cloneKey(name, r.Params["description"])
		if r.Is(pvesim.RouteDestroy) {
			guest, _ := c.Sim.Guest(r.VMID)
			runs, name, request = c.destroys, guest.Name, destroyKey(guest.Name)
		}
		if fault == pvesim.Pass || fault.Run {
			c.change(func() { runs[name]++; c.ran[request] = true })
		}
		return fault
	})
}

// run does the operations, and calls strike after each batch is handed out.
func (c *chaos) run(ops int, strike func()) map[string][]string {
	var workers sync.WaitGroup
	operations := make(chan int, opsPerFault/2)
	finish := sync.OnceFunc(func() { close(operations); workers.Wait() })
	defer finish()
	for i := range workerCount {
		token := c.Sim.AddToken(fmt.Sprint("root@pam!w", i), false)
		w := &worker{chaos: c, caller: c.Caller(token, []string{rig.Terraform, rig.Capmox, rig.Ansible}[i%3])}
		workers.Go(func() {
			for n := range operations {
				w.operate(n)
			}
		})
	}
	for n := 1; n <= ops; n++ {
		if operations <- n; n%opsPerFault == 0 {
			strike() // With half a batch still waiting.
		}
	}
	finish()
	require.NoError(c.t, c.Ctx.Err(), "the operations did not end")
	c.settle()
	c.t.Logf("seed %d, %d operations: %v", c.seed, ops, c.counts)
	return c.violations()
}

// settle waits for the jobs that no client waits for, and learns from Proxmox what clients could not.
func (c *chaos) settle() {
	for deadline := time.Now().Add(30 * time.Second); rig.NextPoll(c.Ctx) == nil; {
		c.unfinished = nil
		for _, record := range liveRecords(c.t, c.Rig) {
			if core.JobIn(&record) != nil && !core.JobIn(&record).Finished() {
				c.unfinished = append(c.unfinished, core.JobIn(&record))
			}
		}
		if len(c.unfinished) == 0 || time.Now().After(deadline) {
			break
		}
	}
	require.NoError(c.t, c.Sim.WaitIdle(c.Ctx))
	for _, d := range c.doubts {
		if guest, _ := c.Sim.Guest(d.vmid); guest.Name != d.name {
			c.saw(d.step, d.began, never)
		}
	}
}

// refuseWrites keeps up a fault of Redis until the least patient clients have had their errors.
func refuseWrites(strike func() (restore func())) {
	defer strike()()
	time.Sleep(5 * time.Second)
}

// faults deals every kind in a shuffled order, again and again.
func (c *chaos) faults() (strike func()) {
	random := rand.New(rand.NewPCG(c.seed, 1<<63))
	// Long enough, often, for a lease to lapse.
	outage := func() { time.Sleep(time.Duration(random.IntN(5000)) * time.Millisecond) }
	kill := func(victims ...int) {
		for _, i := range victims {
			c.replica(i).kill()
		}
		for _, i := range victims {
			c.replicas[i].Store(c.serve())
		}
	}
	kinds := []struct {
		name   string
		strike func()
	}{
		{"replicas killed", func() { kill(random.IntN(replicaCount)) }},
		{"kills of all replicas", func() { kill(0, 1, 2) }},
		{"replicas paused", func() {
			p := c.replica(random.IntN(replicaCount))
			p.signal(syscall.SIGSTOP)
			time.Sleep(2 * time.Second)
			outage()
			p.signal(syscall.SIGCONT)
		}},
		{"Redis restarts", func() { c.redis.RestartPrimary() }},
		{"Sentinel failovers", func() { c.redis.Failover() }},
		{"read-only spells", func() { refuseWrites(c.redis.Primary().MakeReadOnly) }},
		{"spells out of memory", func() { refuseWrites(c.redis.Primary().ExhaustMemory) }},
	}
	var deck []int
	return func() {
		if len(deck) == 0 {
			deck = random.Perm(len(kinds))
		}
		kind := kinds[deck[0]]
		deck = deck[1:]
		c.count(kind.name)
		kind.strike()
	}
}

func TestPromisesHoldUnderRandomFaults(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	group := testenv.Sentinel(t)
	c := newChaos(t, rig.Options{RedisURL: group.URL, YAML: "redis-replicas: 1"}, *chaosOps, func(int) []string { return nil })
	c.redis = group
	require.Empty(t, c.run(*chaosOps, c.faults()))
	require.Empty(t, c.Sim.Orphans())
	require.Greater(t, c.counts["clones accepted"], *chaosOps/2)
	require.Positive(t, c.counts["clones refused"])
}

// Whether a refused request lingers depends on what is being committed as the fault begins, so it strikes often.
func TestNoRefusedRequestRunsOnceRedisTakesWritesAgain(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	const ops = 4 * opsPerFault
	c := newChaos(t, rig.Options{Replicas: 1}, ops, func(int) []string { return nil })
	faults := []func() func(){c.Redis.MakeReadOnly, c.Redis.ExhaustMemory}
	struck := 0
	require.Empty(t, c.run(ops, func() {
		refuseWrites(faults[struck%len(faults)])
		struck++
	}))
	require.Positive(t, c.counts["refusals for want of the store"])
}

func TestCheckerCatchesReplicasThatShareNothing(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	certificate := testenv.NewCertificate(t)
	c := newChaos(t, rig.Options{Replicas: 1}, 50, func(i int) []string {
		return []string{fmt.Sprint("PVEGATE_REDIS_PREFIX=own", i), "PVEGATE_TLS_CERT=" + certificate.CertFile, "PVEGATE_TLS_KEY=" + certificate.KeyFile}
	})
	pem, err := os.ReadFile(certificate.CertFile)
	require.NoError(t, err)
	c.CAPEM = pem
	require.Contains(t, c.run(50, func() {}), idTwice)
}

func TestCheckerCatchesReplicasThatResendBlindly(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	c := newChaos(t, rig.Options{Replicas: 1}, 50, func(int) []string { return []string{roleVariable + "=" + resenderRole} })
	// At least one reply is slow, whatever the seed.
	var once sync.Once
	c.Sim.OnRequest(func(r pvesim.Request) pvesim.Fault {
		if r.Is(pvesim.RouteClone) {
			once.Do(func() { time.Sleep(2 * slowReply) })
		}
		return pvesim.Pass
	})
	require.Contains(t, c.run(50, func() {}), jobTwice)
}
