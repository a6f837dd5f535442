package differential

import (
	"flag"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/testenv"
)

var (
	duration   = flag.Duration("for", 0, "how long TestFreshSeeds runs")
	oneSeed    = flag.Uint64("seed", 0, "the seed that TestReplay plays, or with which TestFreshSeeds begins")
	scriptFile = flag.String("script", "", "the file with the script that TestReplay plays")
	shrinking  = flag.Bool("shrink", true, "shrink a script that fails")
)

// A stop is watched for some seconds. Much longer, and pvegate's own limits on a wait would free it.
var patiently = setup{patience: 600, giveUp: 2 * time.Minute}

func TestMain(m *testing.M) {
	testenv.RunManyAtOnce()
	m.Run()
}

// check plays a script. If that breaks a rule, it fails the test with the shortest script that it finds to do so too.
func check(t *testing.T, name string, s script) *trial {
	tr := try(t, s, patiently)
	if len(tr.faults) == 1 && tr.breaks(stopInTime) { // A disk that stalls can make one stop look late, but hardly two.
		tr = try(t, s, patiently)
	}
	switch {
	case len(tr.faults) == 0:
	case *shrinking:
		t.Errorf("%s, shrunk:\n%s", name, shrink(t, tr, patiently))
	default:
		t.Errorf("%s:\n%s", name, tr)
	}
	return tr
}

// caught has the seeds whose scripts have each shown a real fault.
var caught = map[uint64]string{
	7:   "a running VM was destroyed, as its destroy waited until a later stop",
	35:  "two writers waited for one free slot, and the first one's disk was detached",
	48:  "a stop that had failed was sent again, as another caller read its task",
	114: "a stop passed a snapshot, which then saved no memory",
	123: "an invalid destroy called off a clone",
	240: "a queued clone replaced the firewall that its guest had been given since",
	261: "a stop waited behind a start, which waited for a storage",
}

// shrunk has short scripts that have each shown a real fault.
var shrunk = map[string]string{
	"a repeated clone copied a disk that was attached later": `
		alice is web-ui
		hold storage local-lvm
		bob POST pve1/qemu/200/clone newid=525&full=1&storage=local-lvm
		skip 6
		alice PUT pve1/qemu/200/config scsi1=local:9999/vm-9999-disk-0.qcow2
		skip 6
		rest`,
	"a shutdown passed a start that HA had taken on another node": `
		hold ha manager
		alice POST pve2/qemu/220/status/start
		alice POST pve1/qemu/220/status/shutdown`,
	"a start on another node was lost behind a shutdown under HA": `
		hold ha manager
		alice POST pve1/qemu/221/status/shutdown
		alice POST pve2/qemu/221/status/start
		alice POST pve1/qemu/221/snapshot vmstate=1&snapname=one`,
	"a person's start did not wait for a shutdown under HA, which then never ended": `
		root is web-ui
		hold ha manager
		alice POST pve1/qemu/221/status/shutdown
		root POST pve1/qemu/221/status/start`,
	"HA dropped a migration for a later shutdown of the stopped VM": `
		hold ha manager
		root POST pve1/qemu/220/migrate target=pve2
		alice POST pve1/qemu/220/status/shutdown`,
	"a container's stop did not follow it when HA had moved it": `
		hold ha manager
		alice POST pve1/lxc/320/migrate target=pve2&restart=1
		alice PUT pve1/lxc/320/config memory=64
		alice POST pve1/lxc/320/status/stop`,
	"a destroy on the node that a queued guest was to leave called its clone off": `
		alice is capmox
		hold allocations local-lvm
		root POST pve1/qemu/9000/clone newid=500&full=1&storage=local-lvm
		alice POST pve1/qemu/9000/clone newid=501&full=1&storage=local-lvm&pool=alice
		alice POST pve1/qemu/501/migrate target=pve2
		alice DELETE pve1/qemu/501`,
	"a disk replaced one that its queued guest was to get from the source": `
		alice PUT pve1/qemu/200/config scsi1=local:9999/vm-9999-disk-0.qcow2
		rest
		hold guest 200
		root POST pve1/qemu/200/clone newid=525&full=1&storage=local-lvm
		root ATTACH pve1/qemu/525 scsi1=shared:1`,
	"a guest that was made a moment ago was still shown on the node that it had left": `
		root POST pve1/qemu/9000/clone newid=511&full=1&storage=shared awaited
		root POST pve1/qemu/511/migrate target=pve2 awaited
		rest
		root GET pve1/qemu/511/status/current`,
	"the second of two writes did not follow its guest": `
		hold ha manager
		root POST pve1/qemu/220/migrate target=pve2
		alice POST pve1/qemu/220/config memory=506
		alice POST pve1/qemu/220/config memory=507`,
	"a destroy ended OK, though the guest that was to make way was still there": `
		alice PUT pve1/qemu/210/config scsi1=local:9999/vm-9999-disk-0.qcow2
		root is capmox
		hold work qmigrate
		hold allocations local-lvm
		alice POST pve1/qemu/9000/clone newid=500&full=1&storage=local-lvm&pool=alice
		alice POST pve1/qemu/210/migrate target=pve2
		root DELETE pve2/qemu/210 purge=1
		root POST pve1/qemu/9000/clone newid=210
		root DELETE pve1/qemu/210 purge=1`,
	"a stop passed through when its guest had just left, and a queued start undid it": `
		root POST pve1/qemu/220/migrate target=pve2
		alice POST pve1/qemu/220/status/start
		root POST pve1/qemu/220/status/stop`,
	"a person's write was sent after its guest, which was already on its way back": `
		alice is web-ui
		root POST pve1/qemu/210/migrate target=pve2
		root POST pve2/qemu/210/migrate target=pve1
		alice PUT pve1/qemu/210/config scsi1=local-lvm:1`,
	"a third caller's disk got into a queued clone, whose caller had a later call that was held up": `
		bob POST pve1/qemu/211/status/stop overrule-shutdown=1
		root POST pve2/qemu/211/clone newid=505&description=d505&target=pve1
		bob POST pve1/qemu/211/status/start
		root ATTACH pve1/qemu/211 scsi1=local:9999/vm-9999-disk-0.qcow2
		alice ATTACH pve1/qemu/211 scsi1=local:9999/vm-9999-disk-1.qcow2`,
	"a destroy after a stop joined one from before it, and failed with that": `
		bob is web-ui
		hold allocations local-lvm
		alice POST pve1/qemu/9000/clone newid=517&full=1&storage=local-lvm&pool=alice
		root POST pve1/qemu/210/status/start
		bob DELETE pve1/qemu/210 purge=1
		bob POST pve1/qemu/210/status/stop awaited
		bob DELETE pve1/qemu/210 purge=1`,
	"a stop did not follow its guest past a destroy that was to be refused": `
		hold ha nodes
		alice POST pve1/lxc/320/migrate target=pve2&restart=1
		alice DELETE pve2/lxc/320 purge=1
		alice POST pve1/lxc/320/status/stop`,
	"a clone to another node passed the queued move that was to make it possible": `
		alice POST pve1/qemu/9000/clone newid=510&full=1&storage=local-lvm&pool=alice
		alice POST pve1/qemu/210/move_disk disk=scsi0&storage=shared&delete=1
		bob POST pve1/qemu/210/clone newid=524&description=d524&target=pve2`,
	"HA dropped a migration for a later stop": `
		hold ha manager
		alice POST pve1/qemu/221/migrate target=pve2&online=1
		alice POST pve1/qemu/221/status/stop`,
}

func TestShrunkScripts(t *testing.T) {
	t.Parallel()
	for name, text := range shrunk {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(t, name, parse(text))
		})
	}
}

func TestFixedSeeds(t *testing.T) {
	t.Parallel()
	seeds := slices.Sorted(maps.Keys(caught))
	for seed := uint64(1001); seed <= 1024 && !testing.Short(); seed++ {
		seeds = append(seeds, seed)
	}
	for seed := uint64(10_001); seed < 10_008 || seed < 10_048 && !testing.Short(); seed += 2 { // These are on two nodes.
		seeds = append(seeds, seed)
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			check(t, fmt.Sprint("seed ", seed), generate(seed))
		})
	}
}

// A change to the generator gives every seed another script, which no longer shows its fault.
func TestTheSeedsThatCaughtAFaultStillGiveTheirScripts(t *testing.T) {
	t.Parallel()
	sum := crc32.NewIEEE()
	for _, seed := range slices.Sorted(maps.Keys(caught)) {
		fmt.Fprint(sum, generate(seed))
	}
	require.Equal(t, uint32(0x651d5ad1), sum.Sum32(), "keep their old scripts, which TestReplay prints, or find seeds that show the same faults")
}

func TestFreshSeeds(t *testing.T) {
	if *duration == 0 {
		t.Skip("it runs only with -for")
	}
	const workers = 4
	var played atomic.Uint64
	first, end := *oneSeed, time.Now().Add(*duration)
	if first == 0 {
		first = rand.Uint64N(1 << 40)
	}
	t.Cleanup(func() { t.Logf("played %d scripts, from seed %d on", played.Load(), first) })
	for range workers {
		t.Run("worker", func(t *testing.T) {
			t.Parallel()
			for time.Now().Before(end) {
				seed := first + played.Add(1) - 1
				check(t, fmt.Sprint("seed ", seed), generate(seed))
			}
		})
	}
}

func TestReplay(t *testing.T) {
	s := generate(*oneSeed)
	if *scriptFile != "" {
		text, err := os.ReadFile(*scriptFile)
		require.NoError(t, err)
		s = parse(string(text))
	} else if *oneSeed == 0 {
		t.Skip("it runs only with -seed or -script")
	}
	t.Logf("it went like this:\n%s", check(t, "the script", s))
}
