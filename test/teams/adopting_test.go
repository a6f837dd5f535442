package teams

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

// machine is one of k8s-proxmox's, with the annotation of a range that begins at 7400.
type machine struct {
	rig.Caller
	t    *testing.T
	name string
	id   int
}

func (m *machine) listed() (ids []int) {
	guests, err := pve.Decode[[]pve.Params](m.Get("nodes/pve1/qemu"))
	require.NoError(m.t, err)
	for _, guest := range guests.Data {
		ids = append(ids, guest.Int("vmid", 0))
	}
	return ids
}

// pick asks nextid, drops the answer, and saves the lowest ID that is not listed.
func (m *machine) pick() *machine {
	offered(m.t, m.Caller)
	used := m.listed()
	for m.id = 7400; slices.Contains(used, m.id); m.id++ {
	}
	return m
}

func (m *machine) create() *pve.Reply {
	return m.Do(http.MethodPost, "nodes/pve1/qemu", fmt.Sprintf("vmid=%d&name=%s&scsi0=local-lvm:1", m.id, m.name))
}

func (m *machine) findsItsVM() bool { return slices.Contains(m.listed(), m.id) }

func (m *machine) call(method, rest, form string) *pve.Reply {
	return m.Do(method, fmt.Sprint("nodes/pve1/qemu/", m.id, rest), form)
}

func (m *machine) resize() *pve.Reply {
	return m.call(http.MethodPut, "/resize", "disk=scsi0&size=50G")
}

func newMachine(t *testing.T, c rig.Caller, name string) *machine {
	return &machine{Caller: c, t: t, name: name}
}

func awaitFinding(r *rig.Rig, kind string) status.Finding {
	is := func(f status.Finding) bool { return f.Kind == kind }
	found := r.Root("").AwaitOverview("the finding "+kind, func(s status.Status) bool { return slices.ContainsFunc(s.Findings, is) }).Findings
	return found[slices.IndexFunc(found, is)]
}

const neighbour = "callers: {b@pve: {id-range: 7400-7499, answer-after: 1ms}}"

func TestAClientThatPicksFromTheListSeesWhatIsSpokenFor(t *testing.T) {
	r := start(t, neighbour+"\ncopies: {local-lvm: 1}")
	other, finish := builder(r, "b@pve", rig.Terraform), r.Sim.HoldCopies("")
	other.Data(other.Clone(offered(t, other), ""))
	other.Data(other.Clone(offered(t, other), "&name=secret"))
	require.Equal(t, 7402, offered(t, other))

	m := newMachine(t, r.Root(rig.K8sProxmox), "a")
	require.NotContains(t, m.listed(), 7401, "it is not picking, and might adopt what it sees")
	require.Equal(t, 7403, m.pick().id)
	require.NotContains(t, string(m.Get("nodes/pve1/qemu").Body), "secret")
	require.NotContains(t, newMachine(t, r.Root(rig.Terraform), "").listed(), 7401, "other clients get Proxmox's list")
	finish()
	require.Equal(t, "OK", m.Run(m.create()))
}

func TestAClientWithItsOwnRangeWastesNoOffer(t *testing.T) {
	r := start(t, "callers: {root@pam: {id-range: 200-202}}")
	downloading := r.Root(rig.K8sProxmox) // Another controller, which uses what it is offered.
	kept := offered(t, downloading)
	c := r.Root(rig.K8sProxmox)
	for i := range 5 {
		m := newMachine(t, c, fmt.Sprint("m", i)).pick()
		require.Equal(t, "OK", m.Run(m.create()))
	}
	require.Equal(t, http.StatusBadRequest, builder(r, "b@pve", rig.Capmox).Check(kept).Status)
}

func TestARefusedMachineNeverGetsAnothersGuest(t *testing.T) {
	// Each keeps the machine from making its guest, and leaves another's with its ID.
	for name, lose := range map[string]func(*testing.T, *rig.Rig, *machine, rig.Caller){
		"the ID is reserved": func(t *testing.T, _ *rig.Rig, m *machine, other rig.Caller) {
			require.Equal(t, m.id, offered(t, other))
			require.False(t, m.create().OK())
			require.Equal(t, "OK", other.Run(other.Clone(m.id, "")))
		},
		"a clone is queued": func(t *testing.T, r *rig.Rig, m *machine, other rig.Caller) {
			release := r.Sim.HoldAllocations("")
			other.Data(other.Clone(7450, ""))
			task := other.Data(other.Clone(m.id, ""))
			require.False(t, m.create().OK())
			release()
			require.Equal(t, "OK", other.Wait(task))
		},
		"its job is cancelled": func(t *testing.T, r *rig.Rig, m *machine, other rig.Caller) {
			release := r.Sim.HoldAllocations("")
			other.Data(other.Clone(7450, ""))
			refused := make(chan *pve.Reply)
			go func() { refused <- m.create() }()
			var job string
			r.Await("it is queued", func(v core.View) bool {
				if j := v.Locks().Claim(m.id); j != nil {
					job = j.ID
				}
				return job != ""
			})
			require.True(t, r.Root("").Do(http.MethodPost, "/pvegate/api/v1/jobs/"+job+"/cancel", "").OK())
			require.False(t, (<-refused).OK())
			release()
			r.Sim.AddGuest(pvesim.Guest{VMID: m.id, Config: map[string]string{"scsi0": "local-lvm:1"}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, neighbour)
			m := newMachine(t, r.Root(rig.K8sProxmox), "a").pick()
			lose(t, r, m, builder(r, "b@pve", rig.Terraform))
			r.AwaitIdle()
			require.NoError(t, r.Gates[0].Ledger.Do(r.Ctx, func(tx *core.Tx) { tx.Shift(-90 * 24 * time.Hour) }))

			require.False(t, m.findsItsVM())
			require.False(t, m.create().OK())
			require.Contains(t, awaitFinding(r, "id-lost").Cure, "Delete the Machine")
			// While its controller picks for another machine, the guest is listed. It still cannot be touched.
			require.Equal(t, 7401, newMachine(t, m.Caller, "b").pick().id)
			for _, reply := range []*pve.Reply{m.resize(), m.call(http.MethodPost, "/status/start", ""), m.call(http.MethodPost, "/status/stop", ""), m.Destroy(m.id)} {
				require.Contains(t, reply.Reason, "went to another request")
			}
			destroy(t, r.Root(rig.Terraform), m.id)
			require.Equal(t, "OK", m.Run(m.create()), "the ID is free again")
			require.True(t, m.findsItsVM())
			require.Equal(t, "OK", m.Run(m.resize()))
		})
	}
}

func TestOnlyMachinesThatShareAVMAreReported(t *testing.T) {
	r := start(t, "")
	c := r.Root(rig.K8sProxmox)
	setUp := func(m *machine) {
		require.True(t, m.findsItsVM())
		require.Equal(t, "OK", m.Run(m.resize()))
		require.Equal(t, "OK", m.Run(m.call(http.MethodPost, "/status/start", "")))
	}
	alone := newMachine(t, c, "alone").pick()
	require.Equal(t, "OK", alone.Run(alone.create()))
	setUp(alone)
	// The controller sets a healthy machine up again at every reconcile.
	require.Equal(t, "OK", alone.Run(alone.resize()))

	failedDownload, next := newMachine(t, c, "a").pick(), newMachine(t, c, "b").pick()
	require.Equal(t, "OK", next.Run(next.create()))
	require.False(t, failedDownload.create().OK())
	setUp(next)
	require.Equal(t, "OK", failedDownload.Run(failedDownload.resize()))
	shared := awaitFinding(r, "guest-shared")
	require.Equal(t, next.id, shared.VMID)
	require.Contains(t, shared.Cure, "delete all their Machines")
	require.Len(t, r.Root("").Overview().Findings, 1)
}

func TestAReleaseShowsAMachineTheGuestAgain(t *testing.T) {
	r := start(t, "")
	m := newMachine(t, r.Root(rig.K8sProxmox), "a").pick()
	r.Sim.AddGuest(pvesim.Guest{VMID: m.id})
	require.False(t, m.create().OK())
	require.False(t, m.findsItsVM())
	require.True(t, r.Root("").Do(http.MethodPost, fmt.Sprintf("/pvegate/api/v1/ids/%d/release", m.id), "").OK())
	require.True(t, m.findsItsVM())
}
