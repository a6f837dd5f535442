package released

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

// This test gives a replica cause to show every name in the lists, and looks for each.
func TestEveryFieldMetricAndEventIsStillShown(t *testing.T) {
	t.Parallel()
	program := today(t)
	s := newSite(t, redis)
	// The queue has room for the jobs that the scene leaves unfinished, and one more.
	r := s.serve(program, "PVEGATE_QUEUE_LENGTH=12", "PVEGATE_UPSTREAM="+strings.Join(s.URLs(), ","))
	c := r.client(ci, terraform)
	checkProgress(t, c)
	makeEveryCall(t, c)
	played := playScene(t, s, r)
	provokeRefusals(t, r, played)

	checkStatusAPI(t, r, played)
	checkMetrics(t, r)

	require.NoError(t, s.Node("pve2").Up())
	s.redis.Stop()
	s.poll("an unhealthy store", func() bool {
		return !decode[struct{ Store struct{ Healthy bool } }](s, []byte(r.command("status", "--json"))).Store.Healthy
	})
	assertFields(t, "status", releasedStoreFault, decode[any](s, []byte(r.command("status", "--json"))))
	s.redis.Start()
	r.await("the store is back", 1)
	r.await("Proxmox node is reachable again", 1)
	r.kill()
	heir := s.serve(program)
	heir.await("taken-over", 1)
	require.NoError(t, heir.cmd.Process.Signal(syscall.SIGTERM))
	heir.await("stopping", 1)

	for message, fields := range releasedEvents {
		var lines []any
		for _, line := range append(r.events(message), heir.events(message)...) {
			lines = append(lines, line)
		}
		assertFields(t, "the event "+message, map[string]string{"[].": "time:string " + fields}, lines)
	}
}

// checkProgress holds a move between its copy and the freeing of the old disk.
// The scene's copies are held at 0%, which the status leaves out.
func checkProgress(t *testing.T, c client) {
	c.site.AddGuest(pvesim.Guest{VMID: 430, Config: map[string]string{"scsi0": "shared:1"}})
	unlock := c.site.HoldLock("pve1", "shared")
	task := c.ok(http.MethodPost, guestPath(430)+"/move_disk", "disk=scsi0&storage=single&delete=1").data()
	c.site.poll("a job's progress", func() bool {
		jobs := c.status().Jobs
		require.NotEmpty(t, jobs, "the status has lost jobs[].percent")
		return jobs[0].Percent > 0
	})
	unlock()
	require.Equal(t, "OK", c.wait(task))
}

// makeEveryCall runs one job of each kind, since a metric shows a call's name only after that.
func makeEveryCall(t *testing.T, c client) {
	const post, put, del = http.MethodPost, http.MethodPut, http.MethodDelete
	c.site.AddFile("pve1", "local:vztmpl/a.tar.zst", 1<<20)
	for _, call := range [][3]string{
		{post, "qemu", "vmid=400&scsi0=local-lvm:1"},
		{put, "qemu/400/config", "scsi1=local-lvm:1"},
		{put, "qemu/400/resize", "disk=scsi0&size=2G"},
		{post, "qemu/400/move_disk", "disk=scsi0&storage=single&delete=1"},
		{post, "qemu/400/template", ""},
		{post, "qemu", "vmid=401&scsi0=local-lvm:1"},
		{post, "qemu/401/migrate", "target=pve2&with-local-disks=1"},
		{post, "lxc", "vmid=410&ostemplate=local:vztmpl/a.tar.zst&rootfs=local-lvm:1"},
		{post, "lxc/410/clone", "newid=411&full=1"},
		{post, "lxc/410/clone", "newid=412&full=1"},
		{put, "lxc/410/config", "mp0=local-lvm:1,mp%3D/data"},
		{put, "lxc/410/resize", "disk=rootfs&size=2G"},
		{post, "lxc/410/move_volume", "volume=rootfs&storage=single&delete=1"},
		{post, "lxc/410/template", ""},
		{post, "lxc/411/migrate", "target=pve2"},
		{del, "lxc/412", ""},
		{post, "storage/local-lvm/content", "vmid=420&filename=vm-420-disk-0&size=1G"},
		{del, "storage/local-lvm/content/vm-420-disk-0", ""},
	} {
		if task := c.ok(call[0], "nodes/pve1/"+call[1], call[2]).data(); strings.HasPrefix(task, "UPID:") {
			require.Equal(t, "OK", c.wait(task), call)
		}
	}
}

// provokeRefusals makes the decisions that the scene has no need of.
func provokeRefusals(t *testing.T, r *replica, played scene) {
	hasty, confined := r.client(ci, capmox), r.client(narrow, terraform)
	require.Equal(t, http.StatusBadRequest, confined.do(http.MethodGet, "cluster/nextid?vmid="+played.reserved, "").code)
	require.Equal(t, "500", confined.ok(http.MethodGet, "cluster/nextid", "").data())
	require.Empty(t, confined.do(http.MethodGet, "cluster/nextid", "").data())
	require.Equal(t, played.tasks[condemned], hasty.destroy(condemned))

	for vmid := 221; !strings.Contains(hasty.tryClone(vmid, "heard").status, "full"); vmid++ {
		require.Less(t, vmid, 235, "the queue is never full")
	}
}

func checkStatusAPI(t *testing.T, r *replica, played scene) {
	s, c := r.site, r.client(ci, terraform)
	api := func(method, path string, want map[string]string) {
		assertFields(t, method+" "+path, want, decode[any](s, c.ok(method, statusAPI+path, "").body))
	}
	r.await("Proxmox node is unreachable", 1)

	api(http.MethodPost, "drain", releasedChange)
	api(http.MethodGet, "status?limit=100", releasedStatus)
	assertFields(t, "status --json", releasedStatus, decode[any](s, []byte(r.command("status", "--json"))))
	api(http.MethodPost, "resume", releasedChange)

	api(http.MethodGet, fmt.Sprint("history?limit=10&q=guest-", bypassed), releasedHistory)
	assertFields(t, "status VMID --json", releasedHistory, decode[any](s, []byte(r.command("status", fmt.Sprint(bypassed), "--json"))))
	api(http.MethodGet, "jobs/"+url.PathEscape(played.tasks[cloned]), releasedJob)
	api(http.MethodGet, "jobs/"+c.history(cloned)[0].ID, releasedJob)

	api(http.MethodPost, "jobs/"+c.awaitJob(held, "queued").ID+"/cancel", releasedChange)
	api(http.MethodPost, "ids/"+played.reserved+"/release", releasedChange)
	api(http.MethodPost, "findings/"+url.PathEscape(fmt.Sprint("id-taken/", bypassed))+"/dismiss", releasedChange)
	r.await("finding-cleared", 1)
	assertFields(t, "a refusal", releasedChange, decode[any](s, c.do(http.MethodGet, statusAPI+"jobs/none", "").body))
	assert.Contains(t, string(c.ok(http.MethodGet, "/pvegate/", "").body), "<html")
}

func checkMetrics(t *testing.T, r *replica) {
	admin := client{r.site, "http://" + r.admin, http.Header{}, http.DefaultClient}
	admin.ok(http.MethodGet, "/healthz", "")
	admin.ok(http.MethodGet, "/readyz", "")
	page := string(admin.ok(http.MethodGet, "/metrics", "").body)
	has := func(line string) bool { return regexp.MustCompile("(?m)^" + line).MatchString(page) }
	for _, m := range releasedMetrics {
		assert.True(t, has("# TYPE "+m.name+" "+m.kind+"$"), "the %s %s is gone", m.kind, m.name)
		for label, values := range m.labels {
			series := m.name + `(_bucket)?\{(.*,)?` + label + `="`
			assert.True(t, has(series), "%s has lost the label %s", m.name, label)
			for value := range strings.FieldsSeq(values) {
				assert.True(t, has(series+regexp.QuoteMeta(value)+`"`), "%s has lost %s=%q", m.name, label, value)
			}
		}
	}
}

// assertFields looks for each field somewhere in a JSON document.
func assertFields(t *testing.T, what string, want map[string]string, document any) {
	t.Helper()
	found := map[string]bool{}
	collectFields(found, "", document)
	for object, fields := range want {
		for field := range strings.FieldsSeq(fields) {
			assert.True(t, found[object+field], "%s has lost %s", what, object+field)
		}
	}
}

func collectFields(found map[string]bool, path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			collectFields(found, strings.TrimPrefix(path+"."+name, "."), member)
		}
	case []any:
		for _, item := range value {
			collectFields(found, path+"[]", item)
		}
	case string:
		found[path+":string"], found[path+"="+value] = true, true
	case float64:
		found[path+":number"] = true
	case bool:
		found[path+":bool"] = true
	}
}
