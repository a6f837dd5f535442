package released

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

// The guests of the scene, named for what becomes of their jobs.
const (
	cloned    = 200 // done, under an issued task ID
	retried   = 201 // done at the second attempt
	bypassed  = 202 // failed: someone went round pvegate and took the ID
	orphaning = 203 // failed, and left a disk behind
	running   = 204
	unwatched = 205 // running, with a ticket that has expired
	stranded  = 206 // queued for a node that is down
	heard     = 207 // sending, and Proxmox has started its task
	unheard   = 208 // sending, and Proxmox never got it
	queued    = 209 // queued, with an issued task ID
	held      = 210 // queued, with its client still waiting for an answer

	// Only the second release has these.
	parked  = 211 // queued when a backup was taken, and restored
	started = 213 // its start was sent at once, and has not ended

	destroyed = doomed
	inherited = doomed + 1 // destroyed, and then made again by another caller
	condemned = doomed + 2 // its destroy has not ended
)

// A scene is a replica at a busy moment: it has a job in every state, every
// kind of hold and guard, measurements, totals and findings.
type scene struct {
	// tasks has the task ID that each guest's client was given.
	tasks    map[int]string
	reserved string
}

func playScene(t *testing.T, s *site, r *replica) scene {
	tasks := map[int]string{}
	patient, hasty := r.client(ci, terraform), r.client(ci, capmox)
	deleter, ownDeleter := r.client(other, karpenter), r.client(ci, karpenter)

	answer := s.stall(cloned)
	tasks[cloned] = hasty.clone(cloned, "local-lvm")
	answer()
	require.Equal(t, "OK", hasty.wait(tasks[cloned]))

	s.TimeOutAllocations("local-lvm", 1)
	tasks[retried] = patient.clone(retried, "local-lvm")
	require.Equal(t, "OK", patient.wait(tasks[retried]))

	taken := make(chan struct{})
	s.onClone(bypassed, func() pvesim.Fault {
		<-taken
		return pvesim.Pass
	})
	tasks[bypassed] = hasty.tryClone(bypassed, "local-lvm").data()
	s.AddGuest(pvesim.Guest{VMID: bypassed})
	close(taken)
	require.NotEqual(t, "OK", hasty.wait(tasks[bypassed]))

	s.InjectLockTimeouts(pvesim.LockFault{Storage: "local-lvm", Skip: 1, Count: 1, CleanUp: true})
	tasks[orphaning] = patient.ok(http.MethodPost, guestPath(twoDiskTemplate)+"/clone", cloneForm(orphaning, "local-lvm")).data()
	patient.wait(tasks[orphaning])
	r.await("finding", 2)

	tasks[destroyed] = patient.destroy(destroyed)
	require.Equal(t, "OK", patient.wait(tasks[destroyed]))

	s.HoldCopies("copying")
	tasks[running] = patient.clone(running, "copying")
	s.poll("a copy's progress", func() bool { return len(patient.taskLog(tasks[running])) > 4 })
	s.TimeOutAllocations("copying", 1) // Beside a running copy, this lowers the storage's cap.
	tasks[unwatched] = patient.login().clone(unwatched, "copying")
	s.poll("a second copy", func() bool { return s.StorageStats("pve1", "copying").Copies == 2 })
	patient.awaitJob(unwatched, "running")
	s.ExpireTickets()
	r.await("unwatched", 1)

	answered := make(chan struct{}) // A client with no task ID would be told that the node is down.
	s.onClone(stranded, func() pvesim.Fault {
		<-answered
		s.Node("pve2").Down()
		return pvesim.Fault{Status: 595, Reason: "Connection refused"}
	})
	tasks[stranded] = hasty.ok(http.MethodPost, fmt.Sprintf("nodes/pve2/qemu/%d/clone", remoteTemplate), cloneForm(stranded, "local-lvm")).data()
	close(answered)

	// A guard lasts only a minute, so these come late.
	require.Equal(t, "OK", deleter.wait(deleter.destroy(inherited)))
	tasks[inherited] = patient.clone(inherited, "local-lvm")
	require.Equal(t, "OK", patient.wait(tasks[inherited]))
	require.Contains(t, deleter.tryClone(running, "local-lvm").status, "already exists")
	require.Contains(t, ownDeleter.tryClone(retried, "local-lvm").status, "already exists")

	s.HoldTasks("qmdestroy")
	tasks[condemned] = hasty.destroy(condemned)
	patient.awaitJob(condemned, "running")

	for vmid, storage := range map[int]string{heard: "heard", unheard: "unheard"} {
		s.stall(vmid)
		tasks[vmid] = hasty.clone(vmid, storage)
		patient.awaitJob(vmid, "sending")
	}
	tasks[queued] = hasty.clone(queued, "heard")
	patient.cloneLater(held, "heard")
	patient.awaitJob(held, "queued")

	return scene{tasks, patient.ok(http.MethodGet, "cluster/nextid", "").data()}
}
