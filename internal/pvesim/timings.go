package pvesim

import "time"

// Timings holds every delay and timeout. Start from Real or Fast.
type Timings struct {
	AuthDelay      time.Duration // how long a 401 is held back
	IdleTimeout    time.Duration // a silent connection is closed after this
	RelayTimeout   time.Duration // the wait for pvedaemon or another node, then 596
	DeadNode       time.Duration // the wait for a node that is down, then 595
	TicketLifetime time.Duration

	StorageLockTimeout time.Duration // the wait for a storage lock, local or shared
	SharedLockPoll     time.Duration // the first pause between tries for a shared lock; later ones shrink
	SharedLockHold     time.Duration // the holder of a shared lock is aborted after this
	ConfigLockTimeout  time.Duration // the wait for a guest's lock file
	CloneLockTimeout   time.Duration // the same wait in a clone, create or restore

	Daemon      time.Duration // how long any call occupies a pvedaemon worker
	TaskStart   time.Duration // from a reply to its task's first step: a clone's ID is still free
	Allocate    time.Duration // one disk, under the storage lock
	Free        time.Duration // freeing or renaming one disk, under the storage lock
	Copy        time.Duration // one disk, outside the lock
	Handover    time.Duration // a migrated guest's config is on the target, and still locked
	CleanUp     time.Duration // a failed clone's pause before it frees its disks
	Power       time.Duration // a start, stop or shutdown
	Shutdown    time.Duration // a shutdown or reboot, if it is to differ from Power
	Resize      time.Duration // growing a disk, under the guest's lock file
	Snapshot    time.Duration // taking, deleting or restoring one, under the config's lock
	Backup      time.Duration // one guest, under the config's lock
	Import      time.Duration // putting an uploaded or downloaded file in its place, under no lock
	ListImage   time.Duration // each image in a listing of file storage, in a pvedaemon worker
	Reload      time.Duration // reloading a node's network
	Restart     time.Duration // from the end of a VM's reboot task until root's start task exists; zero is at once
	HA          time.Duration // from a request to HA until its task begins; its result shows half as long after its end
	ResourceLag time.Duration // how often /cluster/resources learns names and states; zero is at once
}

// Real has Proxmox's own timeouts, and the speed of a healthy storage.
func Real() Timings {
	return Timings{
		AuthDelay:          3 * time.Second,
		IdleTimeout:        5 * time.Second,
		RelayTimeout:       30 * time.Second,
		DeadNode:           3 * time.Second,
		TicketLifetime:     2 * time.Hour,
		StorageLockTimeout: 10 * time.Second,
		SharedLockPoll:     time.Second,
		SharedLockHold:     time.Minute,
		ConfigLockTimeout:  10 * time.Second,
		CloneLockTimeout:   time.Second,
		TaskStart:          10 * time.Millisecond,
		Allocate:           300 * time.Millisecond,
		Free:               100 * time.Millisecond,
		Copy:               5 * time.Second,
		Handover:           2 * time.Second,
		CleanUp:            time.Second,
		Power:              500 * time.Millisecond,
		Resize:             100 * time.Millisecond,
		Snapshot:           500 * time.Millisecond,
		Backup:             10 * time.Second,
		Import:             time.Second,
		ListImage:          20 * time.Millisecond,
		Reload:             2 * time.Second,
		HA:                 10 * time.Second,
		ResourceLag:        10 * time.Second,
	}
}

// Fast keeps the real timeouts, so that a busy machine trips none by accident,
// and makes the work take milliseconds. A clone's ID stays free as long as in Real.
func Fast() Timings {
	t := Real()
	t.AuthDelay, t.DeadNode, t.CleanUp, t.ResourceLag = 0, 0, 0, 0
	t.SharedLockPoll = 5 * time.Millisecond
	t.Allocate, t.Free, t.Power = time.Millisecond, time.Millisecond, time.Millisecond
	t.Resize, t.Snapshot, t.Backup, t.ListImage = time.Millisecond, time.Millisecond, time.Millisecond, 0
	t.Copy, t.Import, t.Handover = 5*time.Millisecond, time.Millisecond, time.Millisecond
	t.HA, t.Reload = 20*time.Millisecond, 5*time.Millisecond
	return t
}

// Scaled multiplies the times of locks and work by f. It leaves IdleTimeout,
// RelayTimeout and TicketLifetime alone, because clients count on their real values.
func (t Timings) Scaled(f float64) Timings {
	for _, d := range []*time.Duration{
		&t.AuthDelay, &t.DeadNode, &t.StorageLockTimeout, &t.SharedLockPoll, &t.SharedLockHold, &t.ConfigLockTimeout,
		&t.CloneLockTimeout, &t.Daemon, &t.TaskStart, &t.Allocate, &t.Free, &t.Copy, &t.CleanUp, &t.Power,
		&t.Shutdown, &t.Resize, &t.Snapshot, &t.Backup, &t.Import, &t.ListImage, &t.ResourceLag,
		&t.Handover, &t.HA, &t.Reload, &t.Restart,
	} {
		*d = time.Duration(float64(*d) * f)
	}
	return t
}

// Timings returns the timings in force.
func (s *Sim) Timings() Timings { return *s.timings.Load() }

// UpdateTimings changes the timings. Waits that have begun keep their old length, but the guests are reported anew.
func (s *Sim) UpdateTimings(change func(*Timings)) {
	s.mu.Lock()
	defer s.unlock()
	t := s.Timings()
	change(&t)
	s.timings.Store(&t)
	s.reportNow()
	s.retimed.fire()
}
