package ledger

import (
	"cmp"
	"context"
	"errors"

	"github.com/pvegate/pvegate/internal/rules"
	"github.com/pvegate/pvegate/internal/store"
)

// JobByUPID returns the job that a client knows by this task ID, or nil if there
// is none. An error means that the store cannot say.
func (l *Ledger) JobByUPID(ctx context.Context, upid string) (*rules.Job, error) {
	find := func(v rules.View) *rules.Job { return v.JobByTask(upid) }
	job := Read(l, find)
	if job == nil {
		if err := l.Fresh(ctx); err != nil {
			return nil, err
		}
		job = Read(l, find)
	}
	if job != nil {
		if job.UPID != upid { // A later attempt's task is Proxmox's to answer for.
			return nil, nil
		}
		return job, nil
	}
	value, err := l.store.Archived(ctx, upid)
	if errors.Is(err, store.ErrNotFound) {
		if Read(l, rules.View.Restoring) {
			return nil, ErrUnavailable
		}
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	record, err := decode(store.Record{Key: upid, Value: value})
	if err != nil {
		return nil, err
	}
	return record.Job, nil
}

// History visits finished jobs, newest first, until visit returns false.
func (l *Ledger) History(ctx context.Context, visit func(*rules.Job) bool) error {
	var damaged error
	err := l.store.ScanArchive(ctx, func(stored store.Record) bool {
		var record *rules.Record
		record, damaged = decode(stored)
		return damaged == nil && visit(record.Job)
	})
	return cmp.Or(err, damaged)
}
