package redis

import (
	"context"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/pvegate/pvegate/internal/store"
)

// uncountedSize stands for the size of a record that has yet to be measured.
const uncountedSize = 16 << 10

func (s *backend) ScanArchive(ctx context.Context, visit func(store.Record) bool) error {
	return store.ScanPages(ctx, visit, func(before uint64) (store.Page, error) {
		page, err := s.page(ctx, before)
		if err != nil {
			return page, s.explain(err)
		}
		return page, nil
	})
}

// page uses no script, which would take Redis several times as long. A record that is forgotten between its commands is left out.
func (s *backend) page(ctx context.Context, before uint64) (page store.Page, err error) {
	order, err := timed(ctx, func(ctx context.Context) ([]redis.Z, error) {
		bounds := &redis.ZRangeBy{Max: "(" + strconv.FormatUint(before, 10), Min: "-inf", Count: store.PageLength}
		return s.client.ZRevRangeByScoreWithScores(ctx, s.keys[orderKey], bounds).Result()
	})
	if err != nil || len(order) == 0 {
		return page, err
	}
	keys := make([]string, len(order))
	for i, entry := range order {
		keys[i], _ = entry.Member.(string)
	}
	sizes, err := s.fields(ctx, sizesKey, keys)
	if err != nil {
		return page, err
	}
	n := 0
	for total := 0; n < len(keys) && total < store.PageBytes; n++ {
		text, _ := sizes[n].(string)
		size, uncounted := strconv.Atoi(text)
		if uncounted != nil {
			size = uncountedSize
		}
		total += size
	}
	values, err := s.fields(ctx, archiveKey, keys[:n])
	for i, value := range values {
		if text, found := value.(string); found {
			page.Records = append(page.Records, store.Record{Key: keys[i], Value: []byte(text)})
		}
	}
	page.Last = uint64(order[n-1].Score)
	return page, err
}

func (s *backend) fields(ctx context.Context, hash int, names []string) ([]any, error) {
	return timed(ctx, func(ctx context.Context) ([]any, error) { return s.client.HMGet(ctx, s.keys[hash], names...).Result() })
}

func timed[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return call(ctx)
}
