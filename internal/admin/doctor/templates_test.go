package doctor_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin/doctor"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

// aboutTemplates returns the doctor's lines on that topic, none of which may fail the check.
func aboutTemplates(t *testing.T, o doctor.Options) []string {
	report, err := examine(t, o)
	require.NoError(t, err, report)
	return regexp.MustCompile(`(?m)^\w+ templates .*`).FindAllString(report, -1)
}

func TestTemplatesReachTheNodesThatTheDoctorSaysTheyDo(t *testing.T) {
	near := []string{"pve1", "pve2"}
	r := rig.Start(t, rig.Options{Sim: pvesim.Config{Nodes: []string{"pve1", "pve2", "pve3", "pve4"}, Storages: []pvesim.Storage{
		{ID: "local", Nodes: near}, {ID: "local-lvm", Type: "lvmthin", Nodes: near},
		{ID: "far-lvm", Type: "lvm", Nodes: []string{"pve3"}}, {ID: "far-zfs", Type: "zfspool", Nodes: []string{"pve4"}},
	}}})
	r.Sim.AddTemplate("pve1", 9001, "local")
	r.Sim.AddGuest(pvesim.Guest{VMID: 9002, Template: true, Config: map[string]string{"scsi0": "local:1", "hostpci0": "0000:01:00"}})
	r.Sim.AddGuest(pvesim.Guest{VMID: 100, Name: "no-template"})

	lines := aboutTemplates(t, onHost(r, r.Sim.RootToken()))
	require.Len(t, lines, 5)
	require.Equal(t, "ok templates 9000, 9001 can reach pve1, pve2", lines[0])
	require.Equal(t, "ok templates 9000, 9001 can reach pve3 as a full clone that names a storage, such as far-lvm", lines[1])
	require.Regexp(t, `^warn templates 9000, 9001 cannot reach pve4\. .*ZFS migrates only to ZFS\. Give the caller`, lines[2])
	require.Equal(t, "ok templates 9002 can reach pve1", lines[3])
	require.Regexp(t, `^warn templates 9002 cannot reach pve2, pve3, pve4\. Its setting hostpci0 .* Remove the device`, lines[4])

	c := r.Root(rig.Terraform)
	require.Equal(t, "OK", c.Run(c.Clone(500, "&target=pve2")))
	require.Equal(t, "OK", c.Run(c.Clone(501, "&target=pve3&storage=far-lvm")))
	require.False(t, c.Clone(502, "&target=pve4&storage=far-zfs").OK())
}

func TestANarrowTokenIsToldWhatItLacksToReachOtherNodes(t *testing.T) {
	r := rig.Start(t, rig.Options{Sim: pvesim.Config{Nodes: []string{"pve1", "pve2"}}})
	token := r.Sim.AddToken("ci@pve!narrow", false)
	grant := func(path string, privileges ...string) {
		for _, privilege := range privileges {
			r.Sim.Grant("ci@pve", path, privilege, true)
		}
	}
	said := func() string { return strings.Join(aboutTemplates(t, onHost(r, token)), "\n") }
	r.Sim.AddPool("ci")
	grant("/pool/ci", "VM.Allocate", "VM.Audit")
	grant("/storage/local", "Datastore.AllocateSpace")
	require.Contains(t, said(), "skip templates the token sees none")
	grant("/vms/9000", "VM.Audit", "VM.Migrate")
	require.Contains(t, said(), "skip templates 9000 cannot be cloned with this token")
	grant("/vms/9000", "VM.Clone")
	require.Regexp(t, "9000 cannot reach pve2, unless Proxmox .* Datastore.Audit on /storage/local-lvm", said())
	grant("/storage/local-lvm", "Datastore.AllocateSpace")
	require.Regexp(t, "9000 cannot reach pve2.* Give the caller VM.Migrate on the new guest or its pool", said())
	grant("/pool/ci", "VM.Migrate")
	require.Equal(t, "ok templates 9000 can reach every node", said())

	remote := doctor.Options{URL: parse(t, r.URL(0)), CAFile: write(t, r.CAPEM), Token: token.ID + "=" + token.Secret}
	require.Equal(t, []string{"ok templates 9000 can reach every node"}, aboutTemplates(t, remote))
}

func TestMigrationIsAskedForOnlyWhereThereIsAnotherNode(t *testing.T) {
	for _, nodes := range [][]string{{"pve1"}, {"pve1", "pve2"}} {
		r := rig.Start(t, rig.Options{Sim: pvesim.Config{Nodes: nodes}})
		token := r.Sim.AddToken("ci@pve!t", false)
		r.Sim.Grant("ci@pve", "/", "VM.Allocate", true)
		r.Sim.Grant("ci@pve", "/", "Datastore.AllocateSpace", true)
		report, err := examine(t, onHost(r, token))
		require.NoError(t, err, report)
		require.Equal(t, len(nodes) > 1, strings.Contains(report, "warn token ci@pve!t has VM.Migrate nowhere"), report)
		require.Equal(t, len(nodes) > 1, strings.Contains(report, " templates "), report)
	}
}

func TestALargeClusterCostsOneReadForEachTemplateAndOneLineForEachNode(t *testing.T) {
	const nodes, templates = 16, 24
	cluster := pvesim.Config{Storages: []pvesim.Storage{{ID: "local-lvm", Type: "lvmthin"}}}
	for i := range nodes {
		node := fmt.Sprint("pve", i+1)
		cluster.Nodes = append(cluster.Nodes, node)
		cluster.Storages = append(cluster.Storages, pvesim.Storage{ID: "disk-" + node, Nodes: []string{node}})
	}
	r := rig.Start(t, rig.Options{Sim: cluster})
	for i := range templates - 1 {
		r.Sim.AddTemplate("pve1", 9001+i, "disk-pve1")
	}
	r.Sim.AddTemplate("pve2", 9999, "local-lvm")
	o := onHost(r, r.Sim.RootToken())
	o.Settings.Upstreams = o.Settings.Upstreams[:1]
	r.Sim.Node("pve2").Down()
	var reads atomic.Int32
	r.Sim.OnRequest(func(request pvesim.Request) pvesim.Fault {
		if request.Method == http.MethodGet && strings.Contains(request.Path, "/nodes/") {
			reads.Add(1)
		}
		return pvesim.Pass
	})

	lines := aboutTemplates(t, o)
	require.EqualValues(t, templates, reads.Load())
	require.Len(t, lines, nodes+2)
	require.Equal(t, "skip templates those on an offline node cannot be read: pve2", lines[0])
}
