package pvesim

import "time"

// The cluster locks that guard something other than a storage.
const (
	haLock         = "domain-ha"
	sdnLock        = "domain-sdn"
	userConfigLock = "file-user_cfg" // pools and ACLs
)

func (s *Sim) clusterLock(id string) *flock {
	if s.clusterLocks[id] == nil {
		s.clusterLocks[id] = &flock{}
	}
	return s.clusterLocks[id]
}

// lockCluster runs fn under a lock of the cluster's file system. It waits as for a shared storage's.
func (p *proc) lockCluster(id string, fn func() error) error {
	l := p.clusterLock(id)
	p.stats.ClusterLockWaiters++
	ok, err := p.pollClusterLock(id, l)
	p.stats.ClusterLockWaiters--
	switch {
	case err != nil:
		return err
	case !ok && !p.host.quorate():
		return die("cfs-lock '%s' error: no quorum!", id)
	case !ok:
		p.stats.ClusterLockTimeouts++
		return die("cfs-lock '%s' error: got lock request timeout", id)
	}
	defer l.release()
	return fn()
}

// failedTo puts a prefix before an error. As in Proxmox, that turns any refusal into a 500.
func failedTo(prefix string, err error) error {
	if err == nil {
		return nil
	}
	if r := refusalOf(err); r.Status != 500 && len(r.Errors) == 0 {
		return die("%s: %d %v", prefix, r.Status, err)
	}
	return die("%s: %s", prefix, exitText(err))
}

// pollClusterLock keeps no queue: each waiter tries again after a pause that
// shrinks with the time it has left, so a newcomer can pass one who has waited long.
func (p *proc) pollClusterLock(id string, l *flock) (bool, error) {
	t := p.timings.Load()
	tenth := max(t.StorageLockTimeout/10, 1)
	var skipped signal
	w := p.beginWait(&skipped, t.StorageLockTimeout, func() bool { return !l.writer && p.host.quorate() })
	defer delete(p.waits, w)
	for w.expired || !w.ready() {
		slept := t.StorageLockTimeout - w.left()
		pause := max(t.SharedLockPoll*max(10-slept/tenth, 1)/10, 100*time.Microsecond)
		if slept+pause >= t.StorageLockTimeout {
			return false, nil
		}
		if (slept+pause)/tenth > slept/tenth {
			p.logf("trying to acquire cfs lock '%s' ...", id)
		}
		if err := p.block(skipped.next(), pause); err != nil {
			return false, err
		}
	}
	l.writer = true
	return true, nil
}
