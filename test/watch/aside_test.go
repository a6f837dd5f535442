package watch

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin"
	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/test/rig"
)

func TestNoCallOvertakesAJobFromBeforeADrain(t *testing.T) {
	const iso = "local:iso/a.iso"
	for name, calls := range map[string]struct{ queued, form, deleted string }{
		"a clone's source": {vm + "/clone", "newid=300&full=1", vm},
		"a create's image": {"nodes/pve1/qemu", "vmid=300&scsi0=local-lvm:1&ide2=" + url.QueryEscape(iso+",media=cdrom"), "nodes/pve1/storage/local/content/" + iso},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.Start(t, rig.Options{})
			c := r.Root(rig.Capmox)
			require.Equal(t, "OK", c.Run(c.Clone(200, "")))
			require.Equal(t, "OK", c.Run(c.Do(http.MethodPost, "nodes/pve1/storage/local/download-url", "content=iso&filename=a.iso&url=https://example.com/a.iso")))
			release := r.Sim.HoldAllocations("local-lvm")
			c.Data(c.Do(http.MethodPost, "nodes/pve1/qemu", "vmid=299&scsi0=local-lvm:1&template=1")) // It has the storage to itself.
			queued := c.Data(c.Do(http.MethodPost, calls.queued, calls.form))
			require.True(t, c.Do(http.MethodPost, admin.Root+"drain", "").OK())

			deletion := make(chan *pve.Reply, 1)
			go func() {
				reply, _ := c.Try(r.Ctx, http.MethodDelete, calls.deleted, "")
				deletion <- reply
			}()
			r.Poll("the deletion waits", func() bool { return ask[status.Status](t, c, "status").Counts.Queued == 2 })
			release()
			require.Equal(t, "OK", c.Wait(queued))
			require.Equal(t, "OK", c.Run(<-deletion))
		})
	}
}
