package bolt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	lockTimeout = time.Second
	// growBy is the most that the file is larger than its content has ever been.
	growBy = 4 << 20
)

var errDamaged = errors.New("it is damaged or is not pvegate's")

// dataFile is a bbolt file whose failures, panics included, come back as one-line errors.
type dataFile struct {
	path string
	db   *bbolt.DB
}

func openDataFile(path string) (*dataFile, error) {
	f := &dataFile{path: path}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, f.explain(err)
	}
	if info, err := os.Stat(path); err == nil && info.Size() > 0 {
		if err := f.inspect(info.Size()); err != nil {
			return nil, err
		}
	} else if errors.Is(err, fs.ErrNotExist) {
		if err := f.create(); err != nil {
			return nil, err
		}
	}
	if err := f.open(path, false); err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if err == nil && info.Mode().Perm() != 0o600 { // A needless change would look like a copy to WasPutBack.
		err = os.Chmod(path, 0o600)
	}
	err = f.explain(err)
	if err == nil {
		err = f.prepare()
	}
	if err != nil {
		f.db.Close()
		return nil, err
	}
	return f, nil
}

// create builds the file under another name, so that a full disk or a crash
// leaves no half-made file that would later read as damaged.
func (f *dataFile) create() error {
	draft, err := os.CreateTemp(filepath.Dir(f.path), filepath.Base(f.path)+".new")
	if err != nil {
		return f.explain(err)
	}
	draft.Close()
	defer os.Remove(draft.Name())
	if err := f.open(draft.Name(), false); err != nil {
		return err
	}
	if err := f.db.Close(); err != nil {
		return f.explain(err)
	}
	// A link never replaces another process's file. Where there are no links, bbolt creates the file in place.
	_ = os.Link(draft.Name(), f.path)
	return nil
}

// inspect reads the whole file without the right to write, so one that is refused stays as it was.
func (f *dataFile) inspect(size int64) error {
	if err := f.open(f.path, true); err != nil {
		return err
	}
	defer f.db.Close()
	return f.view(func(tx *bbolt.Tx) error {
		if tx.Size() > size {
			return fmt.Errorf("%w (it is cut short)", errDamaged)
		}
		return verify(tx)
	})
}

func (f *dataFile) open(path string, readOnly bool) error {
	err := guard(func() (err error) {
		f.db, err = bbolt.Open(path, 0o600, &bbolt.Options{
			Timeout: lockTimeout, ReadOnly: readOnly, FreelistType: bbolt.FreelistMapType, NoStatistics: true,
		})
		if err == nil {
			f.db.AllocSize = growBy
		}
		return err
	})
	// What is neither the lock nor the operating system is bbolt refusing the content.
	var errno syscall.Errno
	if err != nil && !errors.Is(err, bolterrors.ErrTimeout) && !errors.Is(err, errDamaged) && !errors.As(err, &errno) {
		err = fmt.Errorf("%w (%w)", errDamaged, err)
	}
	return f.explain(err)
}

// prepare lays out a new file. An old one needs no write, so it opens on a full disk too.
func (f *dataFile) prepare() error {
	var blank bool
	if err := f.view(func(tx *bbolt.Tx) error { blank = isBlank(tx); return nil }); err != nil || !blank {
		return err
	}
	if err := f.update(layOut); err != nil {
		return err
	}
	// The file's name must outlast a power cut too. Not every system can sync a directory.
	if dir, err := os.Open(filepath.Dir(f.path)); err == nil {
		_ = dir.Sync()
		dir.Close()
	}
	return nil
}

func (f *dataFile) view(fn func(*bbolt.Tx) error) error {
	return f.explain(guard(func() error { return f.db.View(fn) }))
}

func (f *dataFile) update(fn func(*bbolt.Tx) error) error {
	return f.explain(guard(func() error { return f.db.Update(fn) }))
}

// guard turns bbolt's ways of meeting a damaged page, a panic or a memory fault, into an error.
func guard(fn func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			line, _, _ := strings.Cut(fmt.Sprint(cause), "\n")
			err = fmt.Errorf("%w (%.120s)", errDamaged, line)
		}
	}()
	return fn()
}

func (f *dataFile) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, bolterrors.ErrTimeout):
		return fmt.Errorf("data file %s is in use by another process: stop that one or choose another --data-dir", f.path)
	case errors.Is(err, errDamaged):
		return fmt.Errorf("data file %s: %w: restore it from a backup, or move it away to start empty", f.path, err)
	case isDiskFull(err):
		return fmt.Errorf("data file %s cannot grow: free some space on its disk (%w)", f.path, err)
	}
	return fmt.Errorf("data file %s: %w", f.path, err)
}

// isDiskFull compares text, as bbolt does not wrap the error when it fails to grow the file.
func isDiskFull(err error) bool {
	for _, errno := range []syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG} {
		if strings.Contains(err.Error(), errno.Error()) {
			return true
		}
	}
	return false
}
