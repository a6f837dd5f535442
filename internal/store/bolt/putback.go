package bolt

import (
	"os"
	"time"

	"go.etcd.io/bbolt"
)

// longestCommit is how long after a commit has read the clock it may still be writing to the file.
const longestCommit = 3 * time.Second

// WasPutBack reports whether something other than a commit has last changed the file at path,
// as copying it back from a backup does. Call it before Open, which reports any trouble with the file.
func WasPutBack(path string) bool {
	info, err := os.Stat(path)
	f := &dataFile{path: path}
	if err != nil || info.Size() == 0 || f.open(path, true) != nil {
		return false
	}
	defer f.db.Close()
	committed := info.ModTime() // The first release kept no such time.
	_ = f.view(func(tx *bbolt.Tx) error {
		if clock := get(tx.Bucket(metaBucket), clockKey); clock != nil {
			micros, _ := cutNumber(clock[8:])
			committed = time.UnixMicro(int64(micros))
		}
		return nil
	})
	// A plain copy has a new time of writing. One that keeps the old time cannot keep the inode's.
	return info.ModTime().Sub(committed) > longestCommit || inodeChanged(path).After(info.ModTime())
}
