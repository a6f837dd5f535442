package pvesim_test

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

const localStorage = "/nodes/pve1/storage/local/"

func (c cluster) upload(name, content string) string {
	c.t.Helper()
	body := fmt.Sprintf("--b\r\nContent-Disposition: form-data; name=\"filename\"; filename=%q\r\n\r\n%s\r\n--b--\r\n", name, content)
	return data[string](c.t, c.raw("POST", "/api2/json"+localStorage+"upload?content=iso", "multipart/form-data; boundary=b", body))
}

func (c cluster) requireFile(name, content string) {
	c.t.Helper()
	file, _ := c.Volume("pve1", "local:iso/"+name)
	require.Equal(c.t, fmt.Sprintf("%x", sha256.Sum256([]byte(content))), file.SHA256)
}

func TestAnUploadLandsAfterItsReplyAndOverwrites(t *testing.T) {
	c := start(t)
	const create, missing = "vmid=200&cdrom=local:iso/a_b.iso", "volume 'local:iso/a_b.iso' does not exist"
	release := c.HoldWork("imgcopy")
	first := c.upload("a b.iso", "one")
	require.Equal(t, "unable to create VM 200 - "+missing, c.run("POST", vms, create).ExitStatus)
	release()
	c.end(first)
	c.requireFile("a_b.iso", "one")
	c.ok("POST", vms, create)

	unlock := c.HoldLock("pve1", "local")
	removal := c.begin("DELETE", localStorage+"content/iso/a_b.iso", "")
	c.end(c.upload("a_b.iso", "two"))
	c.requireFile("a_b.iso", "two")
	unlock()
	require.Equal(t, "OK", c.end(removal).ExitStatus)
	require.Equal(t, missing, c.run("POST", vms+"200/status/start", "").ExitStatus)
	require.Equal(t, "500 "+missing, c.call("PUT", vms+"200/config", "ide0=local:iso/a_b.iso,media%3Dcdrom").status)
}

func TestADownloadDoesNotOverwrite(t *testing.T) {
	c := start(t)
	const path, url = localStorage + "download-url", "https://example.test/a"
	const params = "content=iso&filename=a.iso&url=" + url
	c.ok("POST", path, params)
	c.requireFile("a.iso", url)
	require.Equal(t, "refusing to override existing file '/var/lib/vz/template/iso/a.iso'", c.run("POST", path, params).ExitStatus)
	c.ok("POST", path, fmt.Sprintf("%s&checksum-algorithm=sha256&checksum=%x", params, sha256.Sum256([]byte(url))))
	require.Equal(t, "403 Permission check failed", c.as(c.PoolToken("capi")).call("POST", path, params).status)
}

func TestAFirewallFileBelongsToItsID(t *testing.T) {
	c := start(t)
	const at = "/nodes/pve2/lxc/200/firewall/" // no such guest, on another node, of another kind
	write := func(method, path, body string) { require.Equal(t, "200 OK", c.call(method, path, body).status) }
	write("PUT", at+"options", "enable=1")
	write("POST", vms+"9000/firewall/rules", "type=in&action=DROP")
	require.Equal(t, []int{200, 9000}, c.FirewallIDs())

	release := c.HoldCopies("")
	clone := c.begin("POST", clonePath, "newid=200&full=1")
	c.until(func() bool { return c.StorageStats("pve1", "local-lvm").Copies == 1 })
	require.Equal(t, c.Firewall(9000), c.Firewall(200), "the clone's task begins by replacing the file")
	write("PUT", at+"options", "dhcp=1")
	release()
	c.end(clone)
	require.Equal(t, map[string]string{"dhcp": "1"}, c.Firewall(200).Options)

	require.Equal(t, "403 Permission check failed (/vms/200, VM.Config.Network)", c.as(c.BlindToken()).call("PUT", at+"options", "enable=1").status)
	c.ok("DELETE", vms+"200", "")
	require.Equal(t, []int{9000}, c.FirewallIDs())
}

func TestFirewallSections(t *testing.T) {
	c := start(t)
	const at, invalid = vms + "200/firewall/", "400 Parameter verification failed."
	for _, step := range [][4]string{
		{"POST", "rules", "type=in&action=DROP&dport=1", "200 OK"},
		{"POST", "rules", "type=in&action=DROP&dport=2", "200 OK"},
		{"POST", "rules", "type=in&action=DROP&dport=3&enable=1", "200 OK"},
		{"POST", "rules", "type=in&action=MAYBE", invalid},
		{"PUT", "rules/0", "moveto=3", "200 OK"},
		{"PUT", "rules/0", "action=ACCEPT&delete=dport", "200 OK"},
		{"DELETE", "rules/1?digest=stale", "", "500 detected modified configuration - file changed by other user? Try again."},
		{"DELETE", "rules/1", "", "200 OK"},
		{"GET", "rules/2", "", "500 no rule at position 2"},
		{"POST", "aliases", "name=old&cidr=10.0.0.1", "200 OK"},
		{"POST", "aliases", "name=OLD&cidr=10.0.0.1", invalid},
		{"PUT", "aliases/old", "rename=new&cidr=10.0.0.2", "200 OK"},
		{"GET", "aliases/old", "", invalid},
		{"POST", "ipset/peers", "cidr=10.0.0.0/8", "500 no such IPSet 'peers'"},
		{"POST", "ipset", "name=peers", "200 OK"},
		{"POST", "ipset/peers", "cidr=10.0.0.0/8", "200 OK"},
		{"POST", "ipset/peers", "cidr=10.1.0.0/16&nomatch=1", "200 OK"},
		{"DELETE", "ipset/peers/10.0.0.0/8", "", "200 OK"},
		{"DELETE", "ipset/peers", "", "500 IPSet 'peers' is not empty"},
	} {
		require.Equal(t, step[3], c.call(step[0], at+step[1], step[2]).status, step)
	}
	type entries = []map[string]string
	require.Equal(t, pvesim.Firewall{
		Options: map[string]string{},
		Rules:   entries{{"type": "in", "action": "ACCEPT", "enable": "0"}, {"type": "in", "action": "DROP", "dport": "3", "enable": "1"}},
		Aliases: entries{{"name": "new", "cidr": "10.0.0.2"}},
		IPSets:  entries{{"name": "peers"}},
		Members: map[string]entries{"peers": {{"cidr": "10.1.0.0/16", "nomatch": "1"}}},
	}, c.Firewall(200))
	last := data[[]struct{ Pos, Enable int }](t, c.call("GET", at+"rules", ""))[1]
	require.Equal(t, [2]int{1, 1}, [2]int{last.Pos, last.Enable})
}

func TestPowerAndDestroyCheckTheirParameters(t *testing.T) {
	c := start(t)
	c.AddGuest(pvesim.Guest{VMID: 200, Running: true})
	c.AddGuest(pvesim.Guest{VMID: 201, Running: true, Container: true})
	for target, key := range map[string]string{
		"qemu/200/status/stop?timeout=soon": "timeout", "qemu/200/status/shutdown?timeout=-1": "timeout",
		"qemu/200/status/stop?keepActive=1": "keepActive", "qemu/200/status/start?debug=1": "debug",
		"lxc/201/status/stop?timeout=5": "timeout", "lxc/201/status/shutdown?skiplock=1": "skiplock",
	} {
		require.Contains(t, c.call("POST", "/nodes/pve1/"+target, "").body, `"errors":{"`+key, target)
	}
	require.Contains(t, c.call("DELETE", vms+"200?purge=banana", "").body, `"errors":{"purge`)
	require.Empty(t, c.Tasks())
}
