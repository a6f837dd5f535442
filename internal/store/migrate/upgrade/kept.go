package upgrade

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/core/record"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/internal/store/format"
	"github.com/pvegate/pvegate/internal/store/migrate"
)

// A replica on Redis may have no disk, or one that goes with its container. So the old live records are
// also kept in the store itself for a while. With the archive's old entries they make the same backup.

const (
	keptFamily = "before-upgrade"
	keptFor    = 30 * 24 * time.Hour
	partBytes  = 1 << 20
)

// keep returns new records that hold the old ones, compressed and sealed.
func keep(old store.Changes, sealer *store.Sealer) (parts []store.Record, err error) {
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	if err := cmp.Or(gob.NewEncoder(zip).Encode(old), zip.Close()); err != nil {
		return nil, err
	}
	for part := range slices.Chunk(sealer.Seal(keptFamily, packed.Bytes()), partBytes) {
		value, err := format.Encode(&record.Record{Written: old.Now, Expires: old.Now.Add(keptFor), Value: part})
		if err != nil {
			return nil, err
		}
		parts = append(parts, store.Record{Key: fmt.Sprintf("%s/%06d", keptFamily, len(parts)), Value: value})
	}
	return parts, nil
}

// AsItWas shows a shared store as it was before its upgrade, so that a backup can be taken of that.
// Its history lacks what the store has forgotten since.
func AsItWas(s store.Backend, sealer *store.Sealer) store.Backend { return asItWas{s, sealer} }

type asItWas struct {
	store.Backend
	sealer *store.Sealer
}

func (s asItWas) Since(ctx context.Context, _ store.Version) (old store.Changes, err error) {
	now, err := s.Backend.Since(ctx, store.Version{})
	if err != nil {
		return old, err
	}
	parts := slices.DeleteFunc(now.Live, func(r store.Record) bool { return !strings.HasPrefix(r.Key, keptFamily+"/") })
	if len(parts) == 0 {
		return old, errors.New("this store has not been upgraded in the last 30 days, so it has no backup of before")
	}
	slices.SortFunc(parts, func(a, b store.Record) int { return strings.Compare(a.Key, b.Key) })
	var sealed []byte
	for _, r := range parts {
		var part struct{ Value []byte }
		if err := json.Unmarshal(r.Value, &part); err != nil {
			return old, fmt.Errorf("record %q is damaged: %w", r.Key, err)
		}
		sealed = append(sealed, part.Value...)
	}
	packed, err := s.sealer.Unseal(keptFamily, sealed)
	if err != nil {
		return old, errors.New("the backup in the store does not open: use the secret key of `pvegate serve`")
	}
	zip, err := gzip.NewReader(bytes.NewReader(packed))
	if err == nil {
		err = gob.NewDecoder(zip).Decode(&old)
	}
	return old, err
}

func (s asItWas) ScanArchive(ctx context.Context, visit func(store.Record) bool) error {
	return s.Backend.ScanArchive(ctx, func(r store.Record) bool { return !migrate.IsOld(r.Value) || visit(r) })
}
