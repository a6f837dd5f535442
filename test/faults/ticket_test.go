package faults

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

func TestQueuedJobsGoOnWithTheirUsersNewerTicket(t *testing.T) {
	t.Parallel()
	// A login at the node is one that pvegate does not see.
	for name, c := range map[string]struct {
		renew func(t *testing.T, r *rig.Rig, task string)
		works bool
	}{
		"a login": {works: true, renew: func(t *testing.T, r *rig.Rig, _ string) { login(t, r, r.URL(0), rig.Ansible) }},
		"a poll": {works: true, renew: func(t *testing.T, r *rig.Rig, task string) {
			alice, _ := login(t, r, r.Sim.URL(), rig.Capmox)
			alice.At(r.URL(0)).Status(task)
		}},
		"a poll with a ticket that may not write": {renew: func(t *testing.T, r *rig.Rig, task string) {
			alice, _ := login(t, r, r.Sim.URL(), rig.Capmox)
			alice.Header.Set("CSRFPreventionToken", "00000000:wrong")
			alice.At(r.URL(0)).Status(task)
		}},
		"another user's login and poll": {renew: func(t *testing.T, r *rig.Rig, task string) {
			r.Sim.AddUser("bob@pve", alicePassword)
			r.Sim.Grant("bob@pve", "/", "Administrator", true)
			bob := r.Root(rig.Capmox)
			bob.Header.Del("Authorization")
			session, err := pve.Decode[pve.Params](bob.Do(http.MethodPost, "access/ticket", "username=bob@pve&password="+alicePassword))
			require.NoError(t, err)
			pve.Credential{Ticket: session.Data["ticket"], CSRF: session.Data["CSRFPreventionToken"]}.Apply(bob.Header)
			bob.Status(task)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.Start(t, rig.Options{Tune: oneAtATime, YAML: "callers: {alice@pve: {answer-after: 1ms}}"})
			// Root's clone keeps the others queued until the first ticket is dead and the second has been shown.
			finish, root := r.Sim.HoldCopies(""), r.Root(rig.Terraform)
			root.Data(root.Clone(200, ""))
			alice, _ := login(t, r, r.URL(0), rig.Capmox)
			queued := []string{alice.Data(alice.Clone(201, "")), alice.Data(alice.Clone(202, ""))}

			r.Sim.ExpireTickets()
			c.renew(t, r, queued[1])
			finish()
			for _, task := range queued {
				if exit := root.Wait(task); c.works {
					require.Equal(t, "OK", exit)
				} else {
					require.Contains(t, exit, "no longer accepts the credential")
				}
			}
		})
	}
}

func TestARunningJobIsWatchedWithTheNewerTicket(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	finish := r.Sim.HoldCopies("")
	alice, _ := login(t, r, r.URL(0), rig.Capmox)
	alice.Data(alice.Clone(200, ""))
	// A real ticket outlives the next login. Here it does not, so the watcher is kept waiting until then.
	waiting, renewed := make(chan struct{}, 1), make(chan struct{})
	r.Sim.OnRequest(func(request pvesim.Request) pvesim.Fault {
		if strings.Contains(request.Path, "/tasks/") {
			select {
			case waiting <- struct{}{}:
			default:
			}
			<-renewed
		}
		return pvesim.Pass
	})
	<-waiting
	r.Sim.ExpireTickets()
	login(t, r, r.URL(0), rig.Capmox)
	require.NoError(t, r.Gates[0].Ledger.Do(r.Ctx, func(*core.Tx) {})) // It follows the handing over.
	close(renewed)
	finish()
	r.Await("the job ends, or cannot be watched", func(v core.View) bool {
		return v.Locks().Claim(200) == nil || v.Locks().Claim(200).Attempt.Phase == job.LockedOut
	})
	require.Empty(t, r.Events(event.JobUnwatched))
}
