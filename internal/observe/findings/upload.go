package findings

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/observe"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pve"
)

// uploadWithin is just after capmox's last look at an upload's task. It looks once a second, and gives up at the fifth.
const uploadWithin = 4500 * time.Millisecond

// observeUpload watches a client that gives a machine up for good if its ISO image is not uploaded at once.
func (w *Watcher) observeUpload(o *observe.Answer) {
	switch path := o.Target.Path; {
	case len(path) != 5 || path[0] != "nodes":
	case path[2] == "storage" && path[4] == "upload" && o.Request.Method == http.MethodPost:
		w.observeUploadAnswer(o, path[3])
	case path[2] == "tasks" && path[4] == "status" && o.Status == http.StatusOK:
		if task, ok := pve.ParseUPID(path[3]); ok && task.Type == "imgcopy" && task.Caller == callerOf(o) {
			w.timeUpload(task, w.Access.Client(o.Request))
		}
	}
}

func (w *Watcher) observeUploadAnswer(o *observe.Answer, storage string) {
	f := finding.Finding{Kind: finding.ISOUpload, Caller: callerOf(o)}
	f.Subject = w.Ledger.Digest(fmt.Appendf(nil, "%q %q", f.Caller, storage))
	switch o.Status {
	case http.StatusOK:
		w.clear(f.ID())
	case http.StatusForbidden:
		f.Title = f.Caller + " may not upload ISO images to storage " + finding.Quoted(storage)
		f.Cause = "Proxmox answers " + finding.Quoted(o.Reason) + `. capmox shows only "invalid character 'b'", and gives the machine up. ` +
			"It uploads to the first storage for ISO images that it is shown."
		f.Cure = "Grant the caller Datastore.AllocateTemplate on that storage, and Datastore.Allocate to delete the image again; " +
			"or take away all its privileges there, so that it picks another. " + deleteMachine
		w.raise(f, eventFor)
	}
}

// timeUpload hears of each poll of an upload's task. A client that still polls has not given up.
func (w *Watcher) timeUpload(task pve.UPID, proxmox pve.Client) {
	f := finding.Finding{Kind: finding.ISOUpload, Subject: task.String(), Caller: task.Caller}
	w.clear(f.ID())
	if _, timed := w.uploads.LoadOrStore(f.Subject, true); timed {
		return
	}
	time.AfterFunc(uploadWithin, contain.Func(func() {
		w.uploads.Delete(f.Subject)
		w.examine(func(ctx context.Context) {
			if exit, err := proxmox.TaskExit(ctx, task); err != nil || exit != "" {
				return
			}
			f.Title = "An ISO upload on node " + task.Node + " took longer than its client waits"
			f.Cause = fmt.Sprintf("%s stopped asking about the upload of %s while its task still ran. "+
				"capmox waits 5 s for its cloud-init ISO, and then gives the machine up.", task.Caller, stamp(time.Unix(task.Start, 0)))
			f.Cure = "Keep ISO images on a fast storage that clones and backups do not load; capmox takes the first that it is shown. " +
				"An upload to another node is copied there over SSH, so see that this is quick too. " + deleteMachine
			w.Ledger.Later(func(tx *core.Tx) { suspect(tx, f, w.After) })
		})
	}))
}
