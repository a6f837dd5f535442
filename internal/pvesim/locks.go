package pvesim

import (
	"fmt"
	"slices"
	"time"
)

// flock is a lock file. Writers are served in order; readers pass waiting writers.
type flock struct {
	writer  bool
	readers int
	queue   []*proc
	moved   signal
}

func lockTimeout(path string) error { return die("can't lock file '%s' - got timeout", path) }

// acquire reports false when the timeout passes first.
func (p *proc) acquire(l *flock, shared bool, timeout time.Duration) (bool, error) {
	l.queue = append(l.queue, p)
	defer func() {
		l.queue = slices.DeleteFunc(l.queue, func(q *proc) bool { return q == p })
		l.moved.fire()
	}()
	free := func() bool { return !l.writer && (shared || l.readers == 0 && l.queue[0] == p) }
	if !free() {
		p.logf("trying to acquire lock...")
		if ok, err := p.await(&l.moved, timeout, free); !ok {
			return false, err
		}
		p.logf(" OK")
	}
	if shared {
		l.readers++
	} else {
		l.writer = true
	}
	return true, nil
}

func (l *flock) release() {
	if l.writer {
		l.writer = false
	} else {
		l.readers--
	}
	l.moved.fire()
}

// lockGuestFor runs fn under a guest's lock file on this node.
func (p *proc) lockGuestFor(k *kind, id int, shared bool, timeout time.Duration, fn func() error) error {
	return p.lockPath(fmt.Sprintf(k.lockFile, id), shared, timeout, fn)
}

func migrationLock(id int) string { return fmt.Sprint("/var/lock/pve-manager/pve-migrate-", id) }

// lockMigration runs fn under the lock that keeps a guest's migrations, rollbacks and snapshot deletions apart.
func (p *proc) lockMigration(id int, fn func() error) error {
	return p.lockPath(migrationLock(id), false, p.timings.Load().ConfigLockTimeout, fn)
}

func (n *Node) lockFile(path string) *flock {
	if n.locks[path] == nil {
		n.locks[path] = &flock{}
	}
	return n.locks[path]
}

func (p *proc) lockPath(path string, shared bool, timeout time.Duration, fn func() error) error {
	if err := p.injectedFailure(); err != nil {
		return err
	}
	l := p.host.lockFile(path)
	defer func() {
		if !l.writer && l.readers == 0 && len(l.queue) == 0 {
			delete(p.host.locks, path)
		}
	}()
	p.stats.ConfigLockWaiters++
	ok, err := p.acquire(l, shared, timeout)
	p.stats.ConfigLockWaiters--
	if err != nil {
		return err
	}
	if !ok {
		p.stats.ConfigLockTimeouts++
		return lockTimeout(path)
	}
	defer l.release()
	return fn()
}

func (p *proc) lockGuest(k *kind, id int, fn func() error) error {
	return p.lockGuestFor(k, id, false, p.timings.Load().ConfigLockTimeout, fn)
}

// lockStore runs fn under a storage's lock.
func (p *proc) lockStore(st *store, fn func() error) error {
	if err := p.injectedFailure(); err != nil {
		return err
	}
	waits := flag(st.lock.writer || len(st.lock.queue) > 0)
	st.stats.Waiters += waits
	handedOver := flag(!st.lock.writer && len(st.lock.queue) > 0) // The first in line has the lock, though it has yet to wake.
	st.stats.PeakWaiters = max(st.stats.PeakWaiters, st.stats.Waiters-handedOver)
	var ok bool
	var err error
	if st.Shared {
		ok, err = p.pollClusterLock("storage-"+st.ID, &st.lock)
	} else {
		ok, err = p.acquire(&st.lock, false, p.timings.Load().StorageLockTimeout)
	}
	st.stats.Waiters -= waits
	if err != nil {
		return err
	}
	if !ok {
		return p.storeTimeout(st)
	}
	defer st.lock.release()
	return fn()
}

func (p *proc) storeTimeout(st *store) error {
	if st.Shared && !p.host.quorate() {
		return die("cfs-lock 'storage-%s' error: no quorum!", st.ID)
	}
	st.stats.LockTimeouts++
	p.stats.LockTimeouts++
	if st.Shared {
		return die("cfs-lock 'storage-%s' error: got lock request timeout", st.ID)
	}
	return lockTimeout("/var/lock/pve-manager/pve-storage-" + st.ID)
}

// timeOutNow fails as a wait for the lock would, without the wait.
func (p *proc) timeOutNow(st *store) error {
	if st.Shared {
		p.logf("trying to acquire cfs lock 'storage-%s' ...", st.ID)
	} else {
		p.logf("trying to acquire lock...")
	}
	return p.storeTimeout(st)
}

// occupy spends d under the storage's lock, or longer while copies run.
func (p *proc) occupy(st *store, d time.Duration) error {
	limit := p.timings.Load().SharedLockHold
	aborted := st.Shared && limit > 0 && d > limit
	if aborted {
		d = limit
	}
	_, err := p.work(&st.load, d, func() float64 { return 1 + st.CopySlowdown*float64(st.stats.Copies) })
	if err == nil && aborted {
		return die("'storage-%s'-locked command timed out - aborting", st.ID)
	}
	return err
}
