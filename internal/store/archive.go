package store

import (
	"cmp"
	"context"
	"errors"

	"github.com/pvegate/pvegate/internal/core"
)

// JobByTask returns the job that a client knows by this task ID, or nil if there
// is none. An error means that the store cannot say.
func (l *Ledger) JobByTask(ctx context.Context, upid string) (*core.Job, error) {
	find := func(v core.View) *core.Job { return v.JobByTask(upid) }
	job := Read(l, find)
	if job == nil {
		if err := l.Fresh(ctx); err != nil {
			return nil, err
		}
		job = Read(l, find)
	}
	if job != nil {
		if job.TaskID != upid && job.Spare != upid { // A later attempt's task is Proxmox's to answer for.
			return nil, nil
		}
		return job, nil
	}
	value, err := l.store.Archived(ctx, upid)
	if errors.Is(err, ErrNotFound) {
		if Read(l, core.View.Restoring) {
			return nil, ErrUnavailable
		}
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	record, err := core.Decode(upid, value)
	if err != nil {
		return nil, err
	}
	return record.Job, nil
}

// History visits finished jobs, newest first, until visit returns false.
func (l *Ledger) History(ctx context.Context, visit func(*core.Job) bool) error {
	var damaged error
	err := l.store.ScanArchive(ctx, func(stored Record) bool {
		var record *core.Record
		record, damaged = core.Decode(stored.Key, stored.Value)
		return damaged == nil && (record.Job == nil || visit(record.Job))
	})
	return cmp.Or(err, damaged)
}
