package pvesim_test

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

// varying is what differs between two runs of a task, or between two installations.
var varying = []struct {
	pattern *regexp.Regexp
	becomes string
}{
	{regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f-]{27}`), "UUID"},
	{regexp.MustCompile(`volume (pve|thin)2?/`), "volume GROUP/"},
	{regexp.MustCompile(` (tank/b|zfs2)/`), " POOL/"},
	{regexp.MustCompile(` \((reg|dir): .*\)$`), ""},
	{regexp.MustCompile(`\d[\d.,]*`), "N"},
	{regexp.MustCompile(`N ?([kKMG]i?B|[KMG]|B)\b`), "SIZE"},
}

// omitted matches the marks of the locks, and the lines that zfs send prints only if it takes over a second.
var omitted = regexp.MustCompile(`^# |^N-N-N N:N:N N:N:N `)

// shape leaves of a log what does not vary. A run of lines of progress becomes one.
func shape(log []string) (lines []string) {
	for _, line := range log {
		for _, v := range varying {
			line = v.pattern.ReplaceAllString(line, v.becomes)
		}
		if !omitted.MatchString(line) {
			lines = append(lines, line)
		}
	}
	return slices.Compact(lines)
}

func TestTaskLogsAreThoseRecordedOnRealStorage(t *testing.T) {
	const containers = "/nodes/pve1/lxc/"
	for storageType, id := range map[string]string{"lvmthin": "thin", "zfspool": "zfs", "rbd": "ceph"} {
		t.Run(storageType, func(t *testing.T) {
			t.Parallel()
			c := start(t, func(cfg *pvesim.Config) {
				cfg.Storages = append(pvesim.DefaultStorages(), pvesim.Storage{ID: id, Type: storageType}, pvesim.Storage{ID: id + "2", Type: storageType})
			})
			disk := id + ":1"
			sixDisks := url.Values{
				"scsi0": {disk}, "scsi1": {disk}, "scsi2": {disk}, "ide2": {id + ":cloudinit"},
				"efidisk0": {disk + ",efitype=4m"}, "tpmstate0": {disk + ",version=v2.0"},
			}.Encode()
			c.AddTemplate("pve1", 9010, id)
			c.ok("POST", vms, "vmid=9011&template=1&"+sixDisks)
			c.AddGuest(pvesim.Guest{VMID: 9100, Container: true, Template: true, Config: map[string]string{"rootfs": disk}})
			for _, call := range []struct{ name, method, path, body string }{
				{"create", "POST", vms, "vmid=200&" + sixDisks},
				{"clone-full", "POST", vms + "9010/clone", "newid=201&full=1"},
				{"clone-linked", "POST", vms + "9010/clone", "newid=202"},
				{"clone-six-full", "POST", vms + "9011/clone", "newid=203&full=1"},
				{"clone-six-linked", "POST", vms + "9011/clone", "newid=204"},
				{"ct-clone-full", "POST", containers + "9100/clone", "newid=205&full=1"},
				{"ct-clone-linked", "POST", containers + "9100/clone", "newid=206"},
				{"resize", "PUT", vms + "201/resize", "disk=scsi0&size=2G"},
				{"move", "POST", vms + "201/move_disk", "disk=scsi0&delete=1&storage=" + id + "2"},
				{"ct-move", "POST", containers + "205/move_volume", "volume=rootfs&delete=1&storage=" + id + "2"},
				{"migrate", "POST", vms + "201/migrate", "target=pve2"},
				{"ct-migrate", "POST", containers + "205/migrate", "target=pve2"},
				{"destroy", "DELETE", vms + "203", ""},
				{"ct-destroy", "DELETE", containers + "206", ""},
			} {
				text, err := os.ReadFile(filepath.Join("../../rules/tasklog/testdata", storageType, call.name+".log"))
				require.NoError(t, err)
				recorded := strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
				simulated := c.ok(call.method, call.path, call.body).Log
				t.Run(call.name, func(t *testing.T) { require.Equal(t, shape(recorded), shape(simulated)) })
			}
		})
	}
}
