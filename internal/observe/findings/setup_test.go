package findings_test

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/luthermonson/go-proxmox"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

const cloneTemplate = "nodes/pve1/qemu/9000/clone"

// awaitRecords waits until the findings and suspicions are exactly these.
func (s *scene) awaitRecords(ids ...string) {
	s.t.Helper()
	s.Await("the findings and suspicions are as wanted", func(v core.View) bool {
		var have []string
		for f := range finding.All(v) {
			have = append(have, f.ID())
		}
		slices.Sort(have)
		return slices.Equal(have, ids)
	})
}

// cutOff begins a clone to 300, and calls cut while Proxmox has the call and has not answered.
func (s *scene) cutOff(c rig.Caller, cut func(hangUp func())) {
	ctx, hangUp := context.WithCancel(s.Ctx)
	defer hangUp()
	arrived, proceed, gone := make(chan struct{}), make(chan struct{}), make(chan struct{})
	remove := s.Sim.OnRequest(func(r pvesim.Request) pvesim.Fault {
		if r.Is(pvesim.RouteClone) {
			close(arrived)
			<-proceed
		}
		return pvesim.Pass
	})
	defer remove()
	defer close(proceed)
	go func() {
		defer close(gone)
		_, _ = c.Try(ctx, http.MethodPost, cloneTemplate, "full=1&newid=300&name=worker-1")
	}()
	<-arrived
	cut(hangUp)
	<-gone
}

func (s *scene) hangUpOnClone(c rig.Caller) {
	s.cutOff(c, func(hangUp func()) {
		hangUp()
		s.Await("the hang-up is noticed", func(v core.View) bool { return v.Locks().Claim(300).Reply.Unanswered })
	})
}

func TestAGuestMadeAfterItsClientHungUpIsFoundOnce(t *testing.T) {
	for _, agent := range []string{rig.Terraform, rig.Capmox} {
		s := start(t, soon, rig.Options{})
		c := s.Root(agent)
		s.hangUpOnClone(c)
		f := s.find(finding.Unclaimed, nothing)
		require.Contains(t, f.Title, `300 "worker-1"`)
		require.True(t, f.Dismissible)
		s.cure(func() { _ = c.Get(vm(300, "config")) })
	}
}

func TestAGuestMadeAcrossARestartIsFound(t *testing.T) {
	s := start(t, soon, rig.Options{})
	s.cutOff(s.Root(rig.Terraform), func(func()) { s.restart(0, soon, rig.Options{}) })
	require.Equal(t, 300, s.find(finding.Unclaimed, nothing).VMID)
}

func TestAClientThatRepeatsItsCloneHasClaimedItsGuest(t *testing.T) {
	s := start(t, time.Hour, rig.Options{})
	c := s.Root(rig.Terraform)
	s.hangUpOnClone(c)
	s.awaitRecords("guest-unclaimed/300")
	require.Equal(t, "OK", c.Run(c.Clone(300, "&name=worker-1")))
	s.awaitRecords()
}

func TestAHangUpIsNamedAsTheCauseOfAnUnconfiguredMachine(t *testing.T) {
	s := start(t, soon, rig.Options{})
	capmox := s.Root(rig.Capmox)
	s.hangUpOnClone(capmox)
	s.find(finding.Unclaimed, nothing)
	require.Equal(t, "OK", capmox.Run(capmox.Destroy(300)))
	s.cure(nothing)
	require.Equal(t, "OK", capmox.Run(capmox.Clone(301, "&name=worker-1")))
	cause := s.find(finding.Unconfigured, nothing).Cause
	require.Contains(t, cause, "root@pam!root hung up before it was answered")
	require.NotContains(t, cause, "error")
}

func TestAMachineIsFoundAtTheStepWhereItWasLeftThoughNoErrorWasSeen(t *testing.T) {
	s := start(t, soon, rig.Options{})
	capmox := s.Root(rig.Capmox)
	require.Equal(t, "OK", capmox.Run(capmox.Clone(300, "")))
	require.Contains(t, s.find(finding.Unconfigured, nothing).Cause, "while pvegate restarted")

	require.True(t, capmox.Do(http.MethodPut, vm(300, "config"), "cores=2").OK())
	s.Sim.Inject("POST /nodes/{node}/qemu/{vmid}/status/start", 1, pvesim.Fault{Status: http.StatusForbidden, Reason: "Permission check failed"})
	require.False(t, capmox.Do(http.MethodPost, vm(300, "status/start"), "").OK())
	require.Equal(t, 300, s.find(finding.NeverStarted, nothing).VMID)

	require.True(t, s.Root(rig.Ansible).Do(http.MethodPost, vm(300, "status/start"), "").OK())
	s.cure(nothing)
}

func TestHealthyClonesLeaveNoSuspicion(t *testing.T) {
	s := start(t, time.Hour, rig.Options{})
	for i, agent := range []string{rig.Terraform, rig.Ansible, rig.Karpenter} { // These may leave a guest stopped.
		c := s.Root(agent)
		require.Equal(t, "OK", c.Run(c.Clone(400+i, "")))
	}
	capmox := s.Root(rig.Capmox)
	for vmid, last := range map[int]string{300: "status/start", 301: "template"} {
		require.Equal(t, "OK", capmox.Run(capmox.Clone(vmid, "")))
		s.awaitRecords(finding.GuestID(finding.Unconfigured, vmid))
		require.True(t, capmox.Do(http.MethodPut, vm(vmid, "config"), "cores=2").OK())
		s.awaitRecords(finding.GuestID(finding.NeverStarted, vmid))
		require.True(t, capmox.Do(http.MethodPost, vm(vmid, last), "").OK())
		s.awaitRecords()
	}
}

func (s *scene) upload(token pvesim.Token) (*proxmox.Task, error) {
	iso := filepath.Join(s.t.TempDir(), "user-data-300.iso")
	require.NoError(s.t, os.WriteFile(iso, []byte("an image"), 0o600))
	return s.GoProxmox(s.URL(0), token).NodeRef("pve1").StorageRef("local").Upload("iso", iso)
}

func TestARefusedUploadNamesThePrivilege(t *testing.T) {
	s := start(t, soon, rig.Options{})
	token := s.Sim.AddToken("capi@pve!capi", false)
	s.Sim.Grant("capi@pve", "/", "PVEAuditor", true)
	_, err := s.upload(token)
	require.Error(t, err)
	f := s.find(finding.ISOUpload, nothing)
	require.Equal(t, `capi@pve!capi may not upload ISO images to storage "local"`, f.Title)
	require.Contains(t, f.Cure, "Datastore.AllocateTemplate")

	s.Sim.Grant("capi@pve", "/storage/local", "PVEDatastoreAdmin", false)
	_, err = s.upload(token)
	require.NoError(t, err)
	s.cure(nothing)
}

func TestOnlyAnUploadThatOutlastsItsClientIsFound(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := start(t, soon, rig.Options{})
	quick, err := s.upload(s.Sim.RootToken())
	require.NoError(t, err)
	require.NoError(t, quick.WaitFor(s.Ctx, 5))

	release := s.Sim.HoldTasks("imgcopy")
	slow, err := s.upload(s.Sim.RootToken())
	require.NoError(t, err)
	require.ErrorIs(t, slow.WaitFor(s.Ctx, 5), proxmox.ErrTimeout)
	require.Equal(t, "iso-upload/"+string(slow.UPID), s.find(finding.ISOUpload, nothing).ID)

	release()
	require.NoError(t, slow.WaitFor(s.Ctx, 5), "a client that waits after all")
	s.cure(nothing)
}

func TestAGuestOnAnotherNodeIsLocatedForThoseWhoMaySeeIt(t *testing.T) {
	twoNodes := rig.Options{Sim: pvesim.Config{Nodes: []string{"pve1", "pve2"}}}
	t.Run("a template that a client reads before it clones", func(t *testing.T) {
		s := start(t, soon, twoNodes)
		c := s.Root(rig.Terraform)
		read := func() { require.False(t, c.Get("nodes/pve2/qemu/9000/config").OK()) }
		require.Regexp(t, `^Template 9000 .*is on node pve1`, s.find(finding.GuestMissing, read).Title)
		require.True(t, c.Clone(301, "").OK())
		s.cure(nothing)
	})
	for role, want := range map[string]string{"PVEAuditor": `^Guest 300 "db" is on node pve2`, "VM.PowerMgmt": "in the wrong place$"} {
		t.Run(role, func(t *testing.T) {
			s := start(t, soon, twoNodes)
			s.Sim.AddGuest(pvesim.Guest{VMID: 300, Node: "pve2", Name: "db"})
			c := s.Caller(s.Sim.AddToken("ops@pve!t", false), rig.Terraform)
			s.Sim.Grant("ops@pve", "/vms/300", role, false)
			require.Regexp(t, want, s.find(finding.GuestMissing, func() {
				if role == "PVEAuditor" {
					_ = c.Get(vm(300, "config"))
				} else {
					_ = c.Do(http.MethodPost, vm(300, "status/reboot"), "")
				}
			}).Title)
		})
	}
}
