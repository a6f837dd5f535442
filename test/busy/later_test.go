package busy

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

// Nothing that comes later may alter a call that waits, and a call that waits harms nothing that came later.

const image = "local:iso/x.iso"

// upload runs beside the test, and delivers its task's result.
func (c client) upload(name, content string) chan string {
	outcome := make(chan string, 1)
	go func() {
		reply, err := c.caller.TryUpload(c.ctx, "pve1", "local", name, content)
		if err != nil {
			outcome <- err.Error()
		} else if upid, started := reply.Task(); started {
			outcome <- c.wait(answer{upid: upid})
		} else {
			outcome <- reply.Reason
		}
	}()
	return outcome
}

func (s *scene) requireImage(size int) {
	s.t.Helper()
	file, exists := s.Sim.Volume("pve1", image)
	require.True(s.t, exists, "the new file is gone")
	require.EqualValues(s.t, size, file.Size)
}

func TestARepeatedDeletionSparesAFileThatWasUploadedSince(t *testing.T) {
	t.Parallel()
	for _, by := range []string{"its caller", "an outsider"} {
		t.Run(by, func(t *testing.T) {
			t.Parallel()
			s := start(t, rig.Options{})
			s.Sim.AddFile("pve1", image, 10)
			s.impatient()
			c, release := s.client(terraform), s.Sim.HoldLock("pve1", "local")
			deleting := s.task(c, remove("storage/local/content/"+image))
			s.AwaitSim("it has timed out", func() bool { return s.Sim.Stats().LockTimeouts > 0 })
			var uploaded chan string
			if by == "an outsider" { // It lands between two attempts. During one it would be lost without pvegate too.
				resume, paused := make(chan struct{}), make(chan struct{}, 100)
				s.Sim.OnRequest(func(r pvesim.Request) pvesim.Fault {
					if r.User != "root@pam!outsider" && (r.Is(pvesim.RouteContent) || r.Method == http.MethodDelete) {
						paused <- struct{}{}
						<-resume
					}
					return pvesim.Pass
				})
				<-paused
				require.Equal(t, ok, <-s.outsider().upload("x.iso", "new"))
				close(resume)
			} else {
				uploaded = c.upload("x.iso", "new")
				timeouts := s.Sim.Stats().LockTimeouts
				s.AwaitSim("it has timed out again", func() bool { return s.Sim.Stats().LockTimeouts > timeouts })
			}
			release()
			if uploaded != nil {
				require.Equal(t, []string{ok, ok}, []string{<-uploaded, c.wait(deleting)})
			} else {
				require.Contains(t, c.wait(deleting), "the file was replaced")
			}
			s.requireImage(len("new"))
		})
	}
}

func TestAnUploadLandsAfterTheEarlierCallsOnItsFile(t *testing.T) {
	t.Parallel()
	for name, earlier := range map[string]func(*scene) (release func()){
		"a deletion by a client that cannot be kept waiting": func(s *scene) func() {
			release := s.Sim.HoldLock("pve1", "local")
			s.task(s.client(ansible), remove("storage/local/content/"+image))
			return release
		},
		"an upload": func(s *scene) func() {
			release := s.Sim.HoldTasks("imgcopy")
			require.True(s.t, s.client(ansible).caller.Upload("x.iso", "the older one").OK())
			return release
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, rig.Options{})
			s.Sim.AddFile("pve1", image, 10)
			release := earlier(s)
			s.Await("the earlier call is watched", func(v core.View) bool { return v.Unfinished() == 1 })
			tasks := len(s.Sim.Tasks())
			uploaded := s.client(ansible).upload("x.iso", "new")
			s.AwaitLog("a call waits for earlier jobs", 1)
			require.Len(t, s.Sim.Tasks(), tasks, "the upload has not reached Proxmox")
			release()
			require.Equal(t, ok, <-uploaded)
			s.settle()
			s.requireImage(len("new"))
		})
	}
}

func TestACallWaitsForTheUploadOfItsImage(t *testing.T) {
	t.Parallel()
	for name, what := range map[string]call{
		"a create": post("qemu", "vmid=500&cdrom="+image), "a config write": put(stoppedVM+"/config", "ide2="+image+",media%3Dcdrom"),
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, rig.Options{}, func(t *testing.T, s *scene) {
				c, release := s.client(terraform), s.Sim.HoldTasks("imgcopy")
				require.True(t, c.caller.Upload("x.iso", "new").OK())
				s.requireCured("does not exist", "file/", release, c.begin(what))
			})
		})
	}
}

func TestAnImageIsNotDeletedBeforeAQueuedCallHasUsedIt(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	s.Sim.AddFile("pve1", image, 10)
	c := s.client(ansible)
	release := s.allocating(c, "local-lvm")
	creating := s.task(c, post("qemu", "vmid=500&scsi0=local-lvm:1&cdrom="+image))
	deleting := s.task(c, remove("storage/local/content/"+image))
	release()
	require.Equal(t, []string{ok, ok}, []string{c.wait(creating), c.wait(deleting)})
}

func TestAFirewallThatIsSetWhileItsCloneWaitsIsKept(t *testing.T) {
	bothWays(t, rig.Options{}, func(t *testing.T, s *scene) {
		c := s.client(capmox)
		release := s.allocating(c, "local-lvm")
		finishCopies := s.Sim.HoldCopies("")
		var outcomes []chan string
		for id := 500; id < 505; id++ {
			s.task(c, clone(id, "&storage=local-lvm"))
			if s.direct {
				s.AwaitSim("the clone has begun", func() bool { return s.exists(id) })
			}
			outcomes = append(outcomes, c.begin(put(vm(id)+"/firewall/options", "enable=1")),
				c.begin(post(vm(id)+"/firewall/rules", "type=in&action=DROP")))
		}
		require.Equal(t, ok, c.run(put(stoppedVM+"/firewall/options", "enable=1")), "another guest's does not wait")
		release()
		s.requireAll("^OK$", outcomes[:2]...) // The copy need not end first.
		finishCopies()
		s.requireAll("^OK$", outcomes[2:]...)
		s.settle()
		for id := 500; id < 505; id++ {
			require.Equal(t, "1", s.Sim.Firewall(id).Options["enable"], id)
			require.Len(t, s.Sim.Firewall(id).Rules, 1, id)
		}
	})
}

func TestAFirewallIsNotLeftBehindForAGuestThatWasNeverMade(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	c := s.client(ansible)
	release := s.allocating(c, "local-lvm")
	defer release()
	cloning := s.task(c, clone(500, ""))
	enabling := s.clientWith(terraform, s.prompt).begin(put("qemu/500/firewall/options", "enable=1"))
	s.awaitHurried()
	require.Equal(t, ok, c.run(remove("tasks/"+cloning.upid)))
	require.Contains(t, <-enabling, "has not been made")
	require.Empty(t, s.Sim.FirewallIDs())
}

func TestACloneGetsTheFirewallThatItsSourceHadWhenItWasAskedFor(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	c := s.client(capmox)
	release := s.allocating(c, "local-lvm")
	cloning := s.task(c, post(stoppedVM+"/clone", "newid=500"))
	enabling := c.begin(put(stoppedVM+"/firewall/options", "enable=1"))
	s.awaitHurried()
	release()
	require.Equal(t, []string{ok, ok}, []string{c.wait(cloning), <-enabling})
	require.Equal(t, []int{200}, s.Sim.FirewallIDs())
}

func TestTwoWritersDoNotBothFillOneFreeSlot(t *testing.T) {
	t.Parallel()
	for slot, values := range map[string][]string{
		"scsi1": {"local-lvm:vm-9999-pvc-a", "local-lvm:vm-9999-pvc-b"},
		"net1":  {"virtio,bridge=vmbr0,tag=1", "virtio,bridge=vmbr0,tag=2"},
	} {
		t.Run(slot, func(t *testing.T) {
			bothWays(t, rig.Options{}, func(t *testing.T, s *scene) {
				c := s.client(csi)
				for _, name := range []string{"a", "b"} {
					require.Equal(t, ok, c.run(post("storage/local-lvm/content", "vmid=9999&size=1G&filename=vm-9999-pvc-"+name)))
				}
				release := s.backingUp("201")
				var outcomes []chan string
				for _, value := range values {
					outcomes = append(outcomes, c.begin(put(runningVM+"/config", slot+"="+url.QueryEscape(value))))
				}
				if s.direct {
					s.requireAll(`VM is locked \(backup\)`, outcomes...)
					return
				}
				s.awaitWaiting("guest/201", outcomes...)
				release()
				results := []string{<-outcomes[0], <-outcomes[1]}
				winner := slices.Index(results, ok)
				require.GreaterOrEqual(t, winner, 0, results)
				require.Contains(t, results[1-winner], "VM is locked (backup)")
				require.Contains(t, s.guest(201).Config[slot], values[winner][len(values[winner])-5:])
			})
		})
	}
}

func TestACallSparesADiskThatCameIntoItsSlotWhileItWaited(t *testing.T) {
	t.Parallel()
	for name, what := range map[string]call{
		"resize": put(stoppedVM+"/resize", "disk=scsi0&size=9G"), "move": post(stoppedVM+"/move_disk", "disk=scsi0&storage=shared&delete=1"),
		"delete": post(stoppedVM+"/config", "delete=scsi0&force=1"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, rig.Options{})
			c := s.client(ansible)
			release := s.allocating(c, "local-lvm")
			waiting := s.task(c, what)
			require.Equal(t, ok, s.outsider().run(put(stoppedVM+"/config", "scsi0=local:1")))
			disk := s.guest(200).Config["scsi0"]
			release()
			require.Contains(t, c.wait(waiting), "scsi0 has been given to another disk")
			require.Equal(t, disk, s.guest(200).Config["scsi0"])
		})
	}
}

func TestAQueuedDeletionOfADiskKeepsItsOwnersCallsInOrder(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	c := s.client(ansible)
	require.Equal(t, ok, c.run(post("storage/local-lvm/content", "vmid=200&size=1G&filename=vm-200-disk-1")))
	release := s.allocating(c, "local-lvm")
	deleting := s.task(c, remove("storage/local-lvm/content/local-lvm:vm-200-disk-1"))
	attaching := s.task(c, post(stoppedVM+"/config", "scsi1=local-lvm:vm-200-disk-1"))
	release()
	require.Equal(t, ok, c.wait(deleting))
	require.NotEqual(t, ok, c.wait(attaching))
	require.NotContains(t, s.guest(200).Config, "scsi1", "it would name a volume that is gone")
}

func TestAResizeIsNoSuccessIfTheConfigKeepsTheOldSize(t *testing.T) {
	bothWays(t, rig.Options{}, func(t *testing.T, s *scene) {
		s.addVM(500, "local", false)
		s.Sim.TimeOutNextResize(true)
		require.Contains(t, s.client(terraform).run(put("qemu/500/resize", "disk=scsi0&size=2G")), "failed: got timeout")
		require.Contains(t, s.guest(500).Config["scsi0"], "size=1G")
	})
}

func TestAWriteWhoseCallerCannotReadTheConfigAllocatesItsDiskOnce(t *testing.T) {
	bothWays(t, rig.Options{}, func(t *testing.T, s *scene) {
		require.Equal(t, ok, s.outsider().run(put(stoppedVM+"/config", "scsi2=local-lvm:1")))
		s.Sim.InjectLockTimeouts(pvesim.LockFault{Frees: true, Count: 1})
		blind := s.stranger("carol", terraform, "VM.Config.Disk", "Datastore.AllocateSpace")
		blind.run(put(stoppedVM+"/config", "scsi1=local-lvm:1&delete=scsi2&force=1"))
		require.Equal(t, 1, s.Sim.Count(pvesim.RoutePutConfig)-1, "it was repeated")
		require.NotContains(t, fmt.Sprint(s.Sim.Volumes()), "vm-200-disk-3")
	})
}

func TestTwoWritersDoNotBothFillOneSlotOfAGuestThatIsStillToBeMade(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	c := s.client(capmox)
	release := s.allocating(c, "local-lvm")
	s.task(c, clone(500, ""))
	first := c.begin(put("qemu/500/config", "scsi1=local:1"))
	s.awaitWaiting("guest/500", first)
	second := c.begin(put("qemu/500/config", "scsi1=local:2"))
	s.Poll("both wait", func() bool { return len(s.overview().Jobs) == 4 })
	release()
	require.Equal(t, ok, <-first)
	require.Contains(t, <-second, "scsi1 has been given to another disk")
}

func TestADeletionBehindAnUploadMeansTheNewFile(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	s.Sim.AddFile("pve1", image, 10)
	c, release := s.client(terraform), s.Sim.HoldTasks("imgcopy")
	require.True(t, c.caller.Upload("x.iso", "new").OK())
	s.requireCured("", "file/", release, c.begin(remove("storage/local/content/"+image)))
	_, exists := s.Sim.Volume("pve1", image)
	require.False(t, exists)
}
