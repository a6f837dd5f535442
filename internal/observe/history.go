package observe

import (
	"context"
	"slices"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/store"
)

// History returns the newest jobs that match, at least one if there is any, and
// reports whether they are all. Ended jobs come from the archive, where the commit
// that ends a job puts it.
func History(ctx context.Context, l *store.Ledger, limit int, matches func(*core.Job) bool) (found []*core.Job, complete bool) {
	met := map[string]bool{}
	collect := func(j *core.Job) bool {
		if !met[j.ID] && matches(j) {
			met[j.ID], found = true, append(found, j)
		}
		return len(found) <= limit
	}
	stale := l.Fresh(ctx)
	for _, j := range store.Read(l, func(v core.View) []*core.Job { return slices.Collect(v.Jobs()) }) {
		collect(j)
	}
	complete = stale == nil && len(found) <= limit && l.History(ctx, collect) == nil && len(found) <= limit
	slices.SortFunc(found, func(a, b *core.Job) int { return b.Created.Compare(a.Created) })
	return found[:min(len(found), max(limit, 1))], complete
}
