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
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/store"
)

const (
	// Magic begins a backup of any format.
	Magic     = "pvegate backup "
	firstLine = Magic + "1\n"
)

// ErrOtherKey means that a backup or a store was made with another secret key.
var ErrOtherKey = errors.New("was made with another secret key: set PVEGATE_SECRET_KEY or --secret-key-file to the one that " +
	"`pvegate serve` had then. A key that pvegate made itself is the file secret-key in its data directory")

// head comes first in the sealed part. The archived records follow, newest first.
type head struct {
	Taken time.Time
	Live  []store.Record
}

// Backup is a file that has been read to its end, and found whole.
type Backup struct {
	head
	Archive []store.Record
	state   *core.State
	sum     [sha256.Size]byte
}

// Take returns a backup of a store, which may be in use. The live records are those of one moment.
func Take(ctx context.Context, s store.Backend, sealer *store.Sealer) ([]byte, error) {
	now, err := s.Since(ctx, store.Version{})
	if err != nil {
		return nil, err
	}
	state, err := decode(now.Live)
	switch {
	case err != nil:
		return nil, err
	case len(now.Live) == 0:
		return nil, errors.New("the store is empty: use the --data-dir, or the --redis-url and --redis-prefix, of `pvegate serve`")
	case !sealer.Fits(state.At(now.Now, nil)):
		return nil, fmt.Errorf("the store %w", ErrOtherKey)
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
	file := append([]byte(firstLine), sealer.Seal(firstLine, plain.Bytes())...)
	sum := sha256.Sum256(file)
	return append(file, sum[:]...), nil
}

// Read checks all of a file. Its error follows the file's name in a sentence.
func Read(from io.Reader, sealer *store.Sealer) (*Backup, error) {
	line := make([]byte, len(firstLine))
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
	case string(line) != firstLine:
		return nil, errors.New("has a later format: run a newer pvegate")
	}
	plain, err := sealer.Unseal(firstLine, file[len(line):end])
	if err != nil {
		return nil, ErrOtherKey
	}
	if err := b.unpack(plain); err != nil {
		return nil, fmt.Errorf("cannot be read (%w)", err)
	}
	return b, nil
}

func (b *Backup) unpack(plain []byte) error {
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
	b.state, err = decode(b.Live)
	return err
}

func decode(live []store.Record) (*core.State, error) {
	state := core.NewState()
	for _, stored := range live {
		r, err := store.Decode(stored)
		if err != nil {
			return nil, err
		}
		state.Put(stored.Key, r)
	}
	return state, nil
}
