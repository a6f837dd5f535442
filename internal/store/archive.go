package store

import (
	"cmp"
	"context"
	"errors"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/store/migrate"
)

// JobByTask returns the job that a client knows by this task ID, or nil if there
// is none. An error means that the store cannot say.
func (l *Ledger) JobByTask(ctx context.Context, upid string) (*job.Job, error) {
	find := func(v core.View) *job.Job { return v.JobByTask(upid) }
	job := Read(l, find)
	if job == nil {
		if err := l.Fresh(ctx); err != nil {
			return nil, err
		}
		job = Read(l, find)
	}
	if job != nil {
		if job.Reply.TaskID != upid && job.Reply.IDToIssue != upid { // A later attempt's task is Proxmox's to answer for.
			return nil, nil
		}
		return job, nil
	}
	if job, err := l.ArchivedJob(ctx, upid); job != nil || err != nil {
		return job, err
	}
	if Read(l, core.View.Repairing) {
		return nil, ErrUnavailable
	}
	return nil, nil
}

// ArchivedJob returns the job that the archive has under a key, or nil.
func (l *Ledger) ArchivedJob(ctx context.Context, key string) (*job.Job, error) {
	value, err := l.store.Archived(ctx, key)
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return migrate.Unarchive(key, value)
}

// History visits the heads of the archived jobs, newest first, until visit returns false. It must not keep them.
func (l *Ledger) History(ctx context.Context, visit func(key string, head *job.Job) bool) error {
	var head job.Job
	var damaged error
	err := l.store.ScanArchive(ctx, func(stored Record) bool {
		head, damaged = migrate.ReadHead(stored.Key, stored.Value)
		return damaged == nil && visit(stored.Key, &head)
	})
	return cmp.Or(err, damaged)
}
