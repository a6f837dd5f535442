package faults

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func oneAtATime(p *limits.Policy) { p.Copies = map[string]int{"local-lvm": 1} }

func TestExpiredTicketFreesTheLaneAndANewOneSettlesTheJob(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	rig.OnBothStores(t, rig.Options{Tune: oneAtATime}, func(t *testing.T, r *rig.Rig) {
		finish := r.Sim.HoldCopies("")
		alice, _ := login(t, r, r.URL(0), rig.Capmox)
		running := alice.Data(alice.Clone(200, ""))
		queued := []string{issued(t, alice, alice.Clone(201, "")), issued(t, alice, alice.Clone(202, ""))}

		r.Sim.ExpireTickets()
		root := r.Root(rig.Terraform).At(r.URL(1))
		next := root.Data(root.Clone(203, ""))
		finish()
		require.Equal(t, "OK", root.Wait(next))

		alice, _ = login(t, r, r.URL(2), rig.Capmox)
		require.Equal(t, "OK", alice.Wait(running))
		for _, upid := range queued {
			require.Contains(t, alice.Wait(upid), "Proxmox no longer accepts the credential")
		}
		require.Len(t, r.Events(event.JobStarted), 3, "one refusal fails all that waits on the credential")
	})
}

func TestJobOfARevokedTokenEndsWithNobodyAsking(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := rig.Start(t, rig.Options{Tune: func(p *limits.Policy) { oneAtATime(p); p.QueueWait = 3 * time.Second }})
	token := r.Sim.AddToken("root@pam!ci", false)
	ci, root := r.Caller(token, rig.Terraform), r.Root(rig.Terraform)
	finish := r.Sim.HoldCopies("")
	running := ci.Data(ci.Clone(200, ""))
	held := cloneLater(r.Ctx, ci, 201, "")
	r.AwaitEvents(event.JobQueued, 2)

	r.Sim.RevokeToken(token.ID)
	require.Equal(t, http.StatusUnauthorized, receive(t, r, held).Status)
	next := root.Data(root.Clone(202, ""))
	finish()
	require.Equal(t, "OK", root.Wait(next))
	r.AwaitIdle()
	require.Contains(t, root.Wait(running), "outcome unknown: the job's credential expired")
}

func TestForgedTokenGainsNothingFromTheRealOne(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	owner := r.Root(rig.Capmox)
	release := r.Sim.HoldAllocations("")
	owner.Data(owner.Clone(200, ""))
	queued := issued(t, owner, owner.Clone(201, ""))
	owner.Status(queued)
	owner.Data(owner.Get("cluster/nextid"))
	decisions := r.Log()

	forger := r.Caller(pvesim.Token{ID: r.Sim.RootToken().ID, Secret: "00000000-0000-0000-0000-000000000000"}, rig.Capmox)
	for name, reply := range map[string]*pve.Reply{
		"nextid":        forger.Get("cluster/nextid"),
		"check":         forger.Check(201),
		"clone":         forger.Clone(202, ""),
		"repeat":        forger.Clone(201, ""),
		"destroy":       forger.Destroy(201),
		"queued guest":  forger.Get("nodes/pve1/qemu/201/config"),
		"status":        forger.Get(rig.TaskPath(queued) + "/status"),
		"log":           forger.Get(rig.TaskPath(queued) + "/log"),
		"stop":          forger.Do(http.MethodDelete, rig.TaskPath(queued), ""),
		"list of tasks": forger.Get("nodes/pve1/tasks?source=all"),
	} {
		require.Equal(t, http.StatusUnauthorized, reply.Status, name)
		require.Empty(t, reply.Body, name)
	}
	for line := range strings.Lines(strings.TrimPrefix(r.Log(), decisions)) {
		require.Regexp(t, `"message":"(Proxmox refused a ticket or token|write)"`, line, "pvegate has decided nothing")
	}

	rejected := r.Sim.Stats().Rejected
	release()
	require.Equal(t, "OK", owner.Wait(queued), "nor does it lock the real one out")
	require.Equal(t, 10, rejected, "Proxmox judged each of them")
}
