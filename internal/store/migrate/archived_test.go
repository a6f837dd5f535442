package migrate

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/store/format"
)

const (
	task = "UPID:pve1:000003F2:000580C5:6B2E9D59:qmclone:9000:ci@pve!build:"
	// packed is how the second release archived a job, and whole how the first did.
	packed = `{"format":1,"job":{"id":"ea57641abe17","state":"failed","kind":"qemu-clone","caller":"ci@pve!build","vmid":301,"name":"\u003c\"vmid\":7,é\u003e","claims":true,"created":"2026-03-01T14:00:00.000000005Z","ended":"2026-03-01T14:01:00.000000005Z","exit":"clone failed","cause":"proxmox"},"rest":"IifrlaQWFSWm5RflIudAuKCCoYEeCJoPiWxIfsgRl4HJMBcpyxsawAApmZ/SLIGebKGpEZwG8aRchDyqYnjahVW5JRmpCgX5+TkKmcUKlqaqYIeCfI3UPEDJUcYGhlDXKcXWAgIAAP//"}`
	whole  = `{"format":1,"written":"2026-03-01T14:01:00Z","job":{"id":"ea57641abe17","kind":"qemu-clone","caller":"ci@pve!build","client":"terraform",` +
		`"origin":"terraform 10.0.0.7","node":"pve1","guest_type":"qemu","vmid":301,"source":9000,"name":"<\"vmid\":7,é>",` +
		`"lanes":[{"node":"pve1","storage":"local-lvm"}],"claims":true,"upid":"` + task + `","state":"failed","round":1,"attempts":1,"tasks":["` + task + `"],` +
		`"created":"2026-03-01T14:00:00.000000005Z","waited":1000000000,"ended":"2026-03-01T14:01:00.000000005Z","log":[` +
		`"create full clone of drive scsi0 (local-lvm:base-9000-disk-0)","transferred 0.0 GiB of 100.0 GiB (0.00%)",` +
		`"transferred 100.0 GiB of 100.0 GiB (100.00%)","WARN: the pool is 95% full"],"exit":"clone failed","cause":"proxmox","orphans":["local-lvm:vm-301-disk-0"]}}`
)

func archivedClone() *job.Job {
	created := time.Date(2026, 3, 1, 14, 0, 0, 5, time.UTC)
	return &job.Job{
		ID: "ea57641abe17", State: job.Failed, Reply: job.Reply{TaskID: task},
		Asked: job.Request{
			Kind: "qemu-clone", Caller: "ci@pve!build", Client: "terraform", Origin: "terraform 10.0.0.7", At: created, Node: "pve1",
			GuestType: "qemu", VMID: 301, Source: 9000, Name: `<"vmid":7,é>`, Effect: job.Makes,
		},
		Steps: []job.Step{{Lanes: []job.Lane{{Node: "pve1", Storage: "local-lvm"}}}},
		Tries: 1, Tasks: []string{task}, Waiting: job.Waiting{Before: time.Second}, Orphans: []string{"local-lvm:vm-301-disk-0"},
		Log: []string{
			"create full clone of drive scsi0 (local-lvm:base-9000-disk-0)", "transferred 0.0 GiB of 100.0 GiB (0.00%)",
			"transferred 100.0 GiB of 100.0 GiB (100.00%)", "WARN: the pool is 95% full",
		},
		End: job.End{At: created.Add(time.Minute), Exit: "clone failed", Outcome: job.FailedInProxmox},
	}
}

func everyForm(t testing.TB) map[string][]byte {
	today, err := format.Archive(archivedClone(), task)
	require.NoError(t, err)
	return map[string][]byte{"whole": []byte(whole), "packed": []byte(packed), "today": today}
}

func TestEveryStoredFormOfAnArchivedJobReadsAlike(t *testing.T) {
	forms := everyForm(t)
	wantHead, err := format.ReadHead(task, forms["today"])
	require.NoError(t, err)
	for name, value := range forms {
		got, err := Unarchive(task, value)
		require.NoError(t, err)
		require.Equal(t, archivedClone(), got, name)
		head, err := ReadHead(task, value)
		require.NoError(t, err)
		head.Asked.Source = wantHead.Asked.Source // Older heads lack it.
		require.Equal(t, wantHead, head, name)

		_, err = Unarchive(task, value[:100])
		require.ErrorContains(t, err, "damaged")
		_, err = ReadHead(task, value[:100])
		require.ErrorContains(t, err, "damaged")
	}
}

// A search of the history reads the head of every entry.
func BenchmarkReadHead(b *testing.B) {
	for name, value := range everyForm(b) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := ReadHead(task, value); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
