package teams

import (
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

// step is one run of Ansible's proxmox_kvm for one host: a process with one connection.
type step struct {
	rig.Caller
	t *testing.T
}

func newStep(t *testing.T, r *rig.Rig) step {
	s := step{r.Root(rig.Ansible), t}
	s.HTTP.Transport.(*http.Transport).IdleConnTimeout = 0 // Python keeps a connection for as long as it runs.
	assert.True(t, s.Get("version").OK())
	return s
}

func (s step) exit() { s.HTTP.CloseIdleConnections() }

// lookUp asks for an ID first, as the module does, and then reports whether a guest has the name.
func (s step) lookUp(name string) (id int, found bool) {
	offer, err := pve.Decode[string](s.Get("cluster/nextid"))
	assert.NoError(s.t, err)
	id, _ = strconv.Atoi(offer.Data)
	guests, err := pve.Decode[[]pve.Params](s.Get("cluster/resources?type=vm"))
	assert.NoError(s.t, err)
	for _, guest := range guests.Data {
		found = found || guest["name"] == name
	}
	return id, found
}

// timeOut polls a task that does not end, and exits.
func (s step) timeOut(task string, readsLog bool) {
	require.Equal(s.t, "running", s.Status(task).Status)
	if readsLog {
		s.TaskLog(task)
	}
	s.exit()
}

func awaitReserved(r *rig.Rig, want int) {
	r.Await(fmt.Sprint(want, " IDs are reserved"), func(v core.View) bool {
		reserved := 0
		for h := range v.IDs().Holds() {
			if h.Reason == ids.Reserved {
				reserved++
			}
		}
		return reserved == want
	})
}

func TestAnUnchangedPlayCanRunAnyNumberOfTimes(t *testing.T) {
	r := start(t, "callers: {root@pam: {id-range: 7000-7029}}")
	const hosts = 15
	for host := range hosts {
		r.Sim.AddGuest(pvesim.Guest{VMID: 7000 + host, Config: map[string]string{"name": fmt.Sprint("web", host)}})
	}
	// These are still at work: one is about to clone, one makes each call on a new connection, and one is no Ansible.
	slow, script, controller := newStep(t, r), r.Root(rig.Ansible), r.Root(rig.K8sProxmox)
	slowID, _ := slow.lookUp("new")
	scriptID := offered(t, script)
	script.HTTP.CloseIdleConnections()
	require.True(t, script.Get("cluster/resources").OK())
	script.HTTP.CloseIdleConnections()
	controllerID := offered(t, controller)
	require.True(t, controller.Get("cluster/resources").OK())
	controller.HTTP.CloseIdleConnections()
	kept := []int{slowID, scriptID, controllerID}

	for range 4 {
		for first := 0; first < hosts; first += 5 {
			var forks sync.WaitGroup
			for host := first; host < first+5; host++ {
				forks.Go(func() {
					s := newStep(t, r)
					id, found := s.lookUp(fmt.Sprint("web", host))
					assert.True(t, found)
					assert.NotContains(t, kept, id)
					s.exit()
				})
			}
			forks.Wait()
			require.False(t, t.Failed())
		}
	}
	awaitReserved(r, len(kept))
	require.Equal(t, "OK", slow.Run(slow.Clone(slowID, "")))
}

// timedOut leaves the clone of web0 running and that of web1 queued, each with its client gone.
func timedOut(t *testing.T, r *rig.Rig, readsLog bool) (ids []int, finish func()) {
	finish = r.Sim.HoldCopies("")
	for host := range 2 {
		s := newStep(t, r)
		id, _ := s.lookUp(fmt.Sprint("web", host))
		task := s.Data(s.Clone(id, fmt.Sprint("&name=web", host)))
		r.AwaitSim("the first clone copies", func() bool { return r.Sim.StorageStats("pve1", "local-lvm").Copies == 1 })
		s.timeOut(task, readsLog)
		ids = append(ids, id)
	}
	r.Await("both clients have gone", func(v core.View) bool {
		return v.Locks().Claim(ids[0]).Reply.GivenUp && v.Locks().Claim(ids[1]).Reply.GivenUp
	})
	return ids, finish
}

func guestNames(r *rig.Rig) (names []string) {
	for _, guest := range r.Sim.Created() {
		names = append(names, guest.Name)
	}
	return names
}

func TestAPlayThatIsRunAgainMakesNoGuestTwice(t *testing.T) {
	for name, readsLog := range map[string]bool{"after a timeout": true, "after an interrupt": false} {
		t.Run(name, func(t *testing.T) {
			r := start(t, oneByOne)
			first, finish := timedOut(t, r, readsLog)

			running, queued := newStep(t, r), newStep(t, r)
			id, found := running.lookUp("web0")
			require.False(t, found, "a clone that may yet fail is not reported as made")
			refusal := running.Clone(id, "&name=web0")
			require.Equal(t, http.StatusBadRequest, refusal.Status)
			require.Contains(t, refusal.Reason, fmt.Sprint("still making a guest of this name, as ", first[0]))

			id, found = queued.lookUp("web1")
			require.False(t, found)
			task := queued.Data(queued.Clone(id, "&name=web1"))
			finish()
			require.Equal(t, "OK", queued.Wait(task))
			guest, _ := r.Sim.Guest(id)
			require.Equal(t, "web1", guest.Name, "it has the ID that the play reports")
			r.AwaitIdle()
			require.ElementsMatch(t, []string{"web0", "web1"}, guestNames(r))
			require.True(t, queued.Check(first[1]).OK(), "the first ID is not withheld")
		})
	}
}

func TestAPlayWithFixedIDsWaitsForItsFirstClone(t *testing.T) {
	r := start(t, oneByOne)
	ids, finish := timedOut(t, r, true)
	again := newStep(t, r)
	task := again.Data(again.Clone(ids[1], "&name=web1"))
	finish()
	require.Equal(t, "OK", again.Wait(task))
	require.Equal(t, 2, r.Sim.Count(pvesim.RouteClone))
}

func TestGuestsMayStillShareAName(t *testing.T) {
	r := start(t, oneByOne)
	_, finish := timedOut(t, r, true)
	other, script := builder(r, "b@pve", rig.Ansible), newStep(t, r)
	other.Data(other.Clone(600, "&name=web1"))
	for id := 601; id <= 603; id++ {
		task := script.Data(script.Clone(id, "&name=worker"))
		script.Status(task)
		script.TaskLog(task)
	}
	finish()
	r.AwaitIdle()
	require.ElementsMatch(t, []string{"web0", "web1", "web1", "worker", "worker", "worker"}, guestNames(r))
}
