package busy

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func TestAStartMayFollowACloneThatIsStillQueued(t *testing.T) {
	bothWays(t, rig.Options{}, func(t *testing.T, s *scene) {
		c := s.client(capmox)
		release := s.allocating(c, "local-lvm")
		var answers []answer
		for id := 500; id < 505; id++ {
			answers = append(answers, s.task(c, clone(id, "")))
			if s.direct { // the clone takes its ID a moment after its reply
				s.AwaitSim("the clone has begun", func() bool { _, exists := s.Sim.Guest(id); return exists })
			}
			answers = append(answers, s.task(c, post(vm(id)+"/status/start", "")))
		}
		release()
		for i, a := range answers {
			require.Equal(t, ok, c.wait(a))
			require.True(t, i%2 == 0 || s.guest(500+i/2).Running)
		}
	})
}

func TestAWriteWaitsForTheEarlierWriteOnItsGuest(t *testing.T) {
	t.Parallel()
	const lockFile = "^can't lock file '.*' - got timeout$"
	for name, w := range map[string]struct {
		taskType      string
		first, second call
		refusal, lock string
	}{
		"clone, config PUT":  {"qmclone", clone(500, ""), put("qemu/500/config", "cores=2"), `^VM is locked \(clone\)$`, "guest/500"},
		"clone, config POST": {"qmclone", clone(500, ""), post("qemu/500/config", "cores=2"), `^VM is locked \(clone\)$`, "guest/500"},
		"container clone, start": {"vzclone", post(stoppedCT+"/clone", "newid=500"), post("lxc/500/status/start", ""),
			`^CT is locked \(create\)$`, "guest/500"},
		"resize, start": {"resize", put(stoppedVM+"/resize", "disk=scsi0&size=2G"), post(stoppedVM+"/status/start", ""), lockFile, "guest/200"},
		"container resize, start": {"resize", put(stoppedCT+"/resize", "disk=rootfs&size=2G"), post(stoppedCT+"/status/start", ""),
			lockFile, "guest/300"},
		"stop, destroy":           {"qmstop", post(runningVM+"/status/stop", ""), remove(runningVM), "is running - destroy failed$", "guest/201"},
		"container stop, destroy": {"vzstop", post(runningCT+"/status/stop", ""), remove(runningCT), "container is running$", "guest/301"},
		"snapshot, resize": {"qmsnapshot", post(stoppedVM+"/snapshot", "snapname=one"), put(stoppedVM+"/resize", "disk=scsi0&size=2G"),
			`^VM is locked \(snapshot\)$`, "guest/200"},
	} {
		for _, h := range []habits{terraform, capmox} {
			t.Run(name+" by "+h.name, func(t *testing.T) {
				bothWays(t, rig.Options{}, func(t *testing.T, s *scene) {
					s.impatient()
					c := s.client(h)
					first, release := s.working(c, w.taskType, w.first)
					s.requireCured(w.refusal, w.lock, release, c.begin(w.second))
					if !s.direct {
						require.Equal(t, ok, c.wait(first))
						require.Zero(t, s.Sim.Stats().FailedTasks)
						for _, j := range s.overview().Recent {
							require.NotEqual(t, "failed", j.State)
						}
					}
				})
			})
		}
	}
}

func TestConfigWritesFollowAQueuedCloneInOrder(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	c := s.client(capmox)
	release := s.allocating(c, "local-lvm")
	answers := []answer{s.task(c, clone(500, "")), s.task(c, post("qemu/500/config", "cores=2&memory=1024"))}
	last := c.begin(put("qemu/500/config", "cores=3"))
	s.Poll("all three are queued", func() bool { s.requirePending(last); return len(s.overview().Jobs) == 4 })
	release()
	require.Equal(t, []string{ok, ok, ok}, []string{c.wait(answers[0]), c.wait(answers[1]), <-last})
	require.Subset(t, s.guest(500).Config, map[string]string{"cores": "3", "memory": "1024"})
}

func TestAWriteWaitsForSomeoneElsesBackup(t *testing.T) {
	t.Parallel()
	for vmid, path := range map[string]string{"201": runningVM, "301": runningCT} {
		for name, what := range map[string]call{"snapshot": post(path+"/snapshot", "snapname=one"), "config": put(path+"/config", "cores=2")} {
			t.Run(name+" of "+vmid, func(t *testing.T) {
				bothWays(t, rig.Options{}, func(_ *testing.T, s *scene) {
					release := s.backingUp(vmid)
					s.requireCured(`is locked \(backup\)$`, "guest/"+vmid, release, s.client(terraform).begin(what))
				})
			})
		}
	}
}

func TestATaskThatMetABusyGuestReadsRunningUntilItsRepeatEnds(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	release := s.backingUp("201")
	c := s.client(terraform)
	a := s.task(c, post(runningVM+"/snapshot", "snapname=one"))
	refused, err := s.Sim.WaitTask(s.Ctx, a.upid)
	require.NoError(t, err, "the task ID is Proxmox's own")
	require.Equal(t, "VM is locked (backup)", refused.ExitStatus)
	require.Empty(t, c.exitStatus(a.upid))

	finishRepeat := s.Sim.HoldWork("qmsnapshot")
	release()
	s.Poll("it is repeated", func() bool {
		require.Empty(t, c.exitStatus(a.upid))
		return len(s.guest(201).Snapshots) > 0
	})
	require.Empty(t, c.exitStatus(a.upid))
	finishRepeat()
	require.Equal(t, ok, c.wait(a))
}

func TestClonesOfAContainerWaitForOneThatBypassedPvegate(t *testing.T) {
	bothWays(t, rig.Options{}, func(_ *testing.T, s *scene) {
		_, release := s.working(s.outsider(), "vzclone", post(stoppedCT+"/clone", "newid=499"))
		var outcomes []chan string
		for id := 500; id < 505; id++ {
			outcomes = append(outcomes, s.client(terraform).begin(post(stoppedCT+"/clone", fmt.Sprint("newid=", id))))
		}
		s.requireCured(`^CT is locked \(disk\)$`, "guest/300", release, outcomes...)
	})
}

func TestMachinesDeletedWhileQueuedAreNeverCloned(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	c := s.client(capmox)
	release := s.allocating(c, "local-lvm")
	for id := 500; id < 512; id++ {
		s.task(c, clone(id, ""))
	}
	require.NotContains(t, string(c.caller.Get("cluster/resources").Body), "qemu/500")
	for id := 500; id < 512; id++ { // capmox deletes only what it can read
		require.Equal(t, http.StatusBadRequest, c.caller.Check(id).Status)
		for _, read := range []string{"/status/current", "/config"} {
			data, refusal := c.request(get(vm(id) + read))
			require.Empty(t, refusal)
			require.Contains(t, string(data), `"lock":"clone"`)
		}
		require.Equal(t, ok, c.run(remove(vm(id))))
	}
	release()
	s.Poll("no job is left", func() bool { return len(s.overview().Jobs) == 0 })
	require.Len(t, s.Sim.Tasks("qmclone"), 1, "only the clone that held the lock")
}

func TestSomeCallsNeverWaitForABusyGuest(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	c, control := s.client(terraform), s.outsider()
	snapshot, _ := s.working(c, "qmsnapshot", post(runningVM+"/snapshot", "snapname=one"))
	waiting := c.begin(put(runningVM+"/config", "cores=2"))
	s.awaitWaiting("guest/201", waiting)

	for _, what := range []call{
		get(runningVM + "/config"), get(runningVM + "/status/current"), get(runningVM + "/snapshot"),
		post(runningVM+"/agent/ping", ""), post(runningVM+"/vncproxy", ""), post(runningVM+"/termproxy", ""),
		put(runningVM+"/firewall/options", "enable=1"),
		// The simulator answers these with a 501, which shows as well that they reached it.
		post(runningVM+"/monitor", "command=info"), put(runningVM+"/sendkey", "key=a"),
	} {
		assert.Equal(t, control.run(what), c.run(what), what)
	}
	require.Equal(t, ok, s.loggedInAsRoot().run(put(runningVM+"/config", "skiplock=1&memory=1024")))
	s.requirePending(waiting)

	require.Equal(t, ok, c.run(remove("tasks/"+snapshot.upid)))
	require.Contains(t, c.wait(snapshot), "interrupt")
	require.Equal(t, ok, <-waiting)
}

// loggedInAsRoot is a client with a ticket, as no token may skip a lock.
func (s *scene) loggedInAsRoot() client {
	c := s.client(terraform)
	s.Sim.AddUser("root@pam", "password")
	c.caller.Header.Del("Authorization")
	ticket, err := pve.Decode[struct{ Ticket, CSRFPreventionToken string }](
		c.caller.Do(http.MethodPost, "access/ticket", "username=root@pam&password=password"))
	require.NoError(s.t, err)
	c.caller.Header.Set("Cookie", "PVEAuthCookie="+ticket.Data.Ticket)
	c.caller.Header.Set("CSRFPreventionToken", ticket.Data.CSRFPreventionToken)
	return c
}

func TestAStopOvertakesAShutdownOrAReboot(t *testing.T) {
	t.Parallel()
	t.Run("shutdown", func(t *testing.T) {
		bothWays(t, rig.Options{}, func(t *testing.T, s *scene) {
			c := s.client(terraform)
			s.working(c, "qmshutdown", post(runningVM+"/status/shutdown", ""))
			require.Equal(t, ok, c.run(post(runningVM+"/status/stop", "overrule-shutdown=1")))
			require.False(t, s.guest(201).Running)
		})
	})
	t.Run("reboot", func(t *testing.T) {
		bothWays(t, rig.Options{}, func(t *testing.T, s *scene) {
			c := s.client(terraform)
			_, release := s.working(c, "vzreboot", post(runningCT+"/status/reboot", ""))
			stop := c.begin(post(runningCT+"/status/stop", ""))
			s.AwaitSim("the stop has reached Proxmox", func() bool { return len(s.Sim.Tasks("vzstop")) == 1 })
			release()
			require.Equal(t, ok, <-stop)
		})
	})
}

func TestAStopOrResetOvertakesWorkThatIsOnlyQueued(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	c := s.client(capmox)
	release := s.allocating(c, "shared")
	move := s.task(c, post(runningVM+"/move_disk", "disk=scsi0&storage=shared"))
	require.Equal(t, ok, c.run(post(runningVM+"/status/reset", "")))
	require.Equal(t, ok, c.run(post(runningVM+"/status/stop", "")))
	require.Empty(t, s.Sim.Tasks("qmmove"))
	release()
	require.Equal(t, ok, c.wait(move))
}

func TestAStopWaitsForTheJobsThatMakeAndStartItsGuest(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	c := s.client(capmox)
	release := s.allocating(c, "local-lvm")
	answers := []answer{s.task(c, clone(500, "")), s.task(c, post("qemu/500/status/start", "")), s.task(c, post("qemu/500/status/stop", ""))}
	require.Empty(t, s.Sim.Tasks("qmstop"))
	release()
	for _, a := range answers {
		require.Equal(t, ok, c.wait(a))
	}
	require.False(t, s.guest(500).Running)
}

func TestTheWaitForSomeoneElsesLockIsBounded(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, w := range map[string]struct {
		yaml    string
		habits  habits
		atLeast time.Duration
	}{
		"turned off": {"guest-wait: 0", terraform, 0},
		"short":      {"guest-wait: 500ms", terraform, 500 * time.Millisecond},
		"a person":   {"", webUI, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, rig.Options{YAML: w.yaml})
			release := s.backingUp("201")
			for _, what := range []call{put(runningVM+"/config", "cores=2"), post(runningVM+"/snapshot", "snapname=one")} {
				began := time.Now()
				require.Equal(t, "VM is locked (backup)", s.client(w.habits).run(what), what)
				require.GreaterOrEqual(t, time.Since(began), w.atLeast)
			}
			if w.atLeast == 0 {
				require.Equal(t, 1, s.Sim.Count(pvesim.RoutePutConfig))
				require.Len(t, s.Sim.Tasks("qmsnapshot"), 1)
			}

			release()
			require.NoError(t, s.Sim.WaitIdle(s.Ctx))
			require.Equal(t, ok, s.client(terraform).run(post(runningVM+"/snapshot", "snapname=later")))
			require.Equal(t, []string{"later"}, s.guest(201).Snapshots, "what was refused never runs")
			require.NotContains(t, s.guest(201).Config, "cores")
		})
	}
}

func TestAWriteToAnIdleGuestCostsNoExtraCall(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	c := s.client(terraform)
	require.Equal(t, ok, c.run(put(runningVM+"/config", "cores=2")), "the caller becomes known")

	var mu sync.Mutex
	var seen []string
	s.Sim.OnRequest(func(r pvesim.Request) pvesim.Fault {
		mu.Lock()
		defer mu.Unlock()
		if r.User != "" && r.Path != "/nodes" { // That is the check of quorum, which goes by time and not by call.
			seen = append(seen, r.Method+" "+strings.TrimPrefix(r.Path, "/nodes/pve1/"))
		}
		return pvesim.Pass
	})
	require.Equal(t, ok, c.run(put(stoppedVM+"/config", "cores=2")))
	for _, path := range []string{stoppedVM, stoppedCT} {
		_, err := s.Sim.WaitTask(s.Ctx, s.task(c, post(path+"/status/start", "")).upid)
		require.NoError(t, err, "the task ID is Proxmox's own")
	}
	require.Equal(t, ok, c.run(put(runningCT+"/config", "cores=2")))

	mu.Lock()
	defer mu.Unlock()
	require.Equal(t, []string{"PUT qemu/200/config", "POST qemu/200/status/start", "POST lxc/300/status/start", "PUT lxc/301/config"}, seen)
}

func TestAWriteToAnIdleGuestPassesWhileRedisIsDown(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := start(t, rig.Options{Replicas: 1})
	s.Redis.Stop()
	for _, h := range []habits{ansible, capmox, terraform} {
		for _, what := range []call{put(stoppedVM+"/config", "name="+h.name), post(stoppedVM+"/status/start", ""), post(stoppedVM+"/status/stop", "")} {
			require.Equal(t, ok, s.client(h).run(what), "%s: %s", h.name, what)
		}
		require.Equal(t, h.name, s.guest(200).Name)
	}
	require.Len(t, s.Sim.Tasks(), 6)
}
