// Package backup copies a store into a file, and a file into an empty store of either kind.
//
// A file is one line that names its format, then the records, compressed and sealed with
// the secret key, then the SHA-256 of all that. The sum tells damage from a wrong key.
// The key is not in the file, which is of no use without it.
package backup

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/internal/store/format"
	"github.com/pvegate/pvegate/internal/store/migrate"
)

// Magic begins a backup of any format.
const Magic = "pvegate backup "

// firstLine names the format of the records. A pvegate refuses one that is later than its own.
func firstLine(version int) string { return Magic + strconv.Itoa(version) + "\n" }

// ErrOtherKey means that a backup or a store was made with another secret key.
var ErrOtherKey = errors.New("was made with another secret key: set PVEGATE_SECRET_KEY or --secret-key-file to the one that " +
	"`pvegate serve` had then. A key that pvegate made itself is the file secret-key in its data directory")

// head comes first in the sealed part. The archived records follow, newest first.
type head struct {
	Taken time.Time
	Live  []store.Record
}

// Backup is a file that has been read to its end, and found whole. Its live records are in today's format.
type Backup struct {
	head
	Archive []store.Record
	state   *core.State
	sum     [sha256.Size]byte
}

// Take returns a backup of a store, which may be in use. The live records are those of one moment.
// It has the store's own format, so the release that wrote the store can restore it.
func Take(ctx context.Context, s store.Backend, sealer *store.Sealer) ([]byte, error) {
	now, err := s.Since(ctx, store.Version{})
	if err != nil {
		return nil, err
	}
	_, state, err := Convert(now.Live, now.Now, sealer)
	switch {
	case err != nil:
		return nil, err
	case len(now.Live) == 0:
		return nil, errors.New("the store is empty: use the --data-dir, or the --redis-url and --redis-prefix, of `pvegate serve`")
	case !sealer.Fits(state.At(now.Now, nil)):
		return nil, fmt.Errorf("the store %w", ErrOtherKey)
	}
	line := firstLine(format.Version)
	if IsOld(now.Live) {
		line = firstLine(migrate.OldFormat)
	}
	var plain bytes.Buffer
	zip, _ := gzip.NewWriterLevel(&plain, gzip.BestSpeed) // The level is valid.
	records := gob.NewEncoder(zip)
	failure := records.Encode(head{now.Now, now.Live})
	err = s.ScanArchive(ctx, func(r store.Record) bool {
		failure = cmp.Or(failure, records.Encode(r))
		return failure == nil
	})
	if err := cmp.Or(err, failure, zip.Close()); err != nil {
		return nil, err
	}
	file := append([]byte(line), sealer.Seal(line, plain.Bytes())...)
	sum := sha256.Sum256(file)
	return append(file, sum[:]...), nil
}

// Read checks all of a file. Its error follows the file's name in a sentence.
func Read(from io.Reader, sealer *store.Sealer) (*Backup, error) {
	line := make([]byte, len(firstLine(format.Version)))
	if _, err := io.ReadFull(from, line); err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, fmt.Errorf("cannot be read (%w)", err)
	}
	if !bytes.HasPrefix(line, []byte(Magic)) {
		return nil, errors.New("is not a backup: make one with `pvegate backup`")
	}
	file, err := io.ReadAll(io.MultiReader(bytes.NewReader(line), from))
	if err != nil {
		return nil, fmt.Errorf("cannot be read (%w)", err)
	}
	end := max(len(file)-sha256.Size, len(line))
	b := &Backup{sum: sha256.Sum256(file[:end])}
	switch {
	case !bytes.Equal(b.sum[:], file[end:]):
		return nil, errors.New("is damaged or cut short: use another backup")
	case string(line) != firstLine(format.Version) && string(line) != firstLine(migrate.OldFormat):
		return nil, errors.New("has a later format: run a newer pvegate")
	}
	plain, err := sealer.Unseal(string(line), file[len(line):end])
	if err != nil {
		return nil, ErrOtherKey
	}
	if err := b.unpack(plain, sealer); err != nil {
		return nil, fmt.Errorf("cannot be read (%w)", err)
	}
	return b, nil
}

func (b *Backup) unpack(plain []byte, sealer *store.Sealer) error {
	zip, err := gzip.NewReader(bytes.NewReader(plain))
	if err != nil {
		return err
	}
	records := gob.NewDecoder(zip)
	for err = records.Decode(&b.head); err == nil; {
		var r store.Record
		if err = records.Decode(&r); err == nil {
			b.Archive = append(b.Archive, r)
		}
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	slices.Reverse(b.Archive)
	b.Live, b.state, err = Convert(b.Live, b.Taken, sealer)
	return err
}

// IsOld reports whether any of these records has an older format.
func IsOld(live []store.Record) bool {
	return slices.ContainsFunc(live, func(r store.Record) bool { return migrate.IsOld(r.Value) })
}

// Convert returns live records in today's format, both as they are stored and decoded.
func Convert(live []store.Record, now time.Time, sealer *store.Sealer) (converted []store.Record, state *core.State, err error) {
	values := map[string][]byte{}
	for _, r := range live {
		values[r.Key] = r.Value
	}
	values, err = migrate.Live(values, now, sealer.Unseal)
	if err != nil {
		return nil, nil, err
	}
	state = core.NewState()
	for _, key := range slices.Sorted(maps.Keys(values)) {
		stored := store.Record{Key: key, Value: values[key]}
		r, err := store.Decode(stored)
		if err != nil {
			return nil, nil, err
		}
		state.Put(key, r)
		converted = append(converted, stored)
	}
	return converted, state, nil
}
