package pve

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTheCredentialIsTheOneThatProxmoxWouldUse(t *testing.T) {
	const token, ticket = "PVEAPIToken=a@pve!t=secret", "PVEAuthCookie=PVE%3Ab@pve%3A6B2DED84%3A%3Asig"
	for want, headers := range map[string][]http.Header{
		"a@pve!t": {
			{"Authorization": {token}},
			{"Authorization": {"PVEAPIToken a%40pve!t=secret"}},
			{"Authorization": {token}, "Cookie": {"x=1;" + ticket}}, // No space, so Proxmox misses the cookie.
			{"Authorization": {token}, "Cookie": {"PVEAuthCookie="}},
		},
		"b@pve": {
			{"Authorization": {token}, "Cookie": {"x=1; " + ticket + "; y=2"}},
			{"Cookie": {"x=1", ticket}},
			{"Authorization": {ticket}},
		},
		"": {{}, {"Authorization": {"Bearer x"}}, {"Authorization": {"x" + token}}},
	} {
		for _, h := range headers {
			credential := CredentialOf(h)
			require.Equal(t, want, credential.Name(), h)
			sent := http.Header{}
			credential.Apply(sent)
			require.Equal(t, credential, CredentialOf(sent))
			require.NotRegexp(t, "secret|sig", fmt.Sprintf("%v %+v", credential, credential))
		}
	}
}

func TestAUserOwnsItsTokensWorkButNotTheReverse(t *testing.T) {
	require.True(t, Owns("a@pve", "a@pve!t"))
	require.False(t, Owns("a@pve!t", "a@pve"))
	require.False(t, Owns("a@pve!u", "a@pve!t"))
	require.False(t, Owns("a", "a!b@pve"))
}

func TestAnIssuedTaskIDReadsBackAndFitsAnInt32(t *testing.T) {
	issued := IssueUPID("pve1", "qmclone", "9000", "a@pve!t", 1<<48-1, time.Unix(0x6B2DED84, 0))
	require.Equal(t, "UPID:pve1:40FFFFFF:00FFFFFF:6B2DED84:qmclone:9000:a@pve!t:", issued.String())
	parsed, ok := ParseUPID(issued.String())
	require.True(t, ok && parsed.Issued())
	require.Equal(t, issued, parsed)
	highest, ok := ParseUPID("UPID:pve1:00400000:100013A11:6B2DED84:qmclone::a@pve:")
	require.True(t, ok && !highest.Issued())
}

func TestDisks(t *testing.T) {
	require.Equal(t, []Disk{
		{Key: "efidisk0", Storage: "a", Volume: "a:1", New: true},
		{Key: "ide1", Storage: "a", Volume: "a:100/vm-100-cloudinit.qcow2", CloudInit: true},
		{Key: "ide2", Storage: "b", Volume: "b:cloudinit", New: true, CloudInit: true},
		{Key: "rootfs", Volume: "8", New: true},
		{Key: "scsi0", Storage: "a", Volume: "a:vm-100-disk-0"},
		{Key: "scsi1", Storage: "b", Volume: "b:0.5", New: true},
		{Key: "unused0", Storage: "c", Volume: "c:vm-100-disk-3", Unused: true},
	}, Params{
		"efidisk0": "a:1,efitype=4m", "ide0": "local:iso/a.iso,media=cdrom", "ide1": "a:100/vm-100-cloudinit.qcow2,media=cdrom",
		"ide2": "b:cloudinit", "ide3": "none,media=cdrom", "rootfs": "8", "mp0": "/srv/data,mp=/data", "scsi0": "a:vm-100-disk-0,size=8G",
		"scsi1": "iothread=1,file=b:0.5", "scsi2": "/dev/disk/by-path/pci-0000:00:17.0", "unused0": "c:vm-100-disk-3", "name": "a:1",
	}.Disks())
}
