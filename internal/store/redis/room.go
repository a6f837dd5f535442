package redis

import (
	"context"
	"slices"
	"strconv"

	"github.com/pvegate/pvegate/internal/store"
)

// makeRoom gives up old archived records after a full Redis has refused c. If all of them
// would not be enough, something else fills Redis, and it gives up none. It always spares
// the newest, in case that something takes each byte that is freed.
func (s *backend) makeRoom(ctx context.Context, c store.Commit) {
	// Without the right to INFO, the archive's own bound stands in for Redis's.
	limit, excess := s.keep.Bytes, 0
	if info, err := s.info(ctx); err == nil {
		number := func(field string) int {
			n, _ := strconv.Atoi(info["Memory"][field])
			return n
		}
		limit = number("maxmemory")
		excess = max(0, number("used_memory")-number("mem_not_counted_for_evict")-limit)
	}
	// The margin spares the next commits the same detour.
	need := excess + limit/32
	for _, r := range slices.Concat(c.Live, c.Archive) {
		need += r.Size()
	}
	roomScript.Run(ctx, s.client, s.keys, store.Format, need, limit/16) // If it fails, the commit's next try says why.
}
