package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// fill copies data into a volume. It takes no lock.
func (p *proc) fill(st *store) error { return p.fillReporting(st, func(float64) {}) }

// progressEvery keeps a short copy from waking a hundred times.
const progressEvery = 50 * time.Millisecond

var errCopy = die("copy failed: command '/usr/bin/qemu-img convert -p -n' failed: exit code 1")

var errFull = die("No space left on device")

// fillReporting is fill that reports its progress. Only the log says that the storage was full.
func (p *proc) fillReporting(st *store, progress func(done float64)) error {
	err := p.transfer(st, progress)
	if errors.Is(err, errFull) {
		p.logf("qemu-img: error while writing at byte 0: %v", err)
		return errCopy
	}
	return err
}

// transfer takes the time of one copy. It reports each percent, or fewer steps in a short copy.
func (p *proc) transfer(st *store, progress func(done float64)) error {
	st.stats.Copies++
	st.stats.PeakCopies = max(st.stats.PeakCopies, st.stats.Copies)
	st.load.fire()
	defer func() {
		st.stats.Copies--
		st.load.fire()
	}()
	if err := p.passGate(gate{"copy", st.ID}); err != nil {
		return err
	}
	if p.faults.failCopies > 0 {
		p.faults.failCopies--
		return errCopy
	}
	d := cmp.Or(st.Copy, p.timings.Load().Copy)
	steps := min(max(d/progressEvery, 1), 100)
	var ahead time.Duration // Timers that fire late must not add up to a slower storage.
	for step := range steps {
		var err error
		if ahead, err = p.work(&st.load, d/steps-ahead, st.copyStretch); err != nil {
			return err
		}
		if st.overflows() {
			return errFull
		}
		if !st.NoProgress || step == steps-1 {
			progress(float64(step+1) / float64(steps))
		}
	}
	return nil
}

func (st *store) copyStretch() float64 {
	if st.Saturates > 0 {
		return max(float64(st.stats.Copies)/float64(st.Saturates), 1)
	}
	return 1
}

// convert is fill with the progress lines of qemu-img, or of a running VM's mirror job.
func (p *proc) convert(st *store, size int64, mirrored string) error {
	prefix, suffix := "", func() string { return "" }
	if began := time.Now(); mirrored != "" {
		p.logf("drive mirror is starting for drive-%s", mirrored)
		prefix = "mirror-" + mirrored + ": "
		if p.old {
			prefix = "drive-" + mirrored + ": "
		}
		suffix = func() string { return fmt.Sprintf(" in %ds", int(time.Since(began).Seconds())) }
	}
	report := func(done float64) {
		p.logf("%stransferred %s of %s (%.2f%%)%s", prefix, humanSize(int64(done*float64(size))), humanSize(size), 100*done, suffix())
	}
	report(0)
	return p.fillReporting(st, report)
}

func (p *proc) logInstantCopy(size int64) {
	p.logf("transferred 0.0 B of %s (0.00%%)", humanSize(size))
	p.logf("transferred %s of %[1]s (100.00%%)", humanSize(size))
}

func humanSize(size int64) string {
	value, units := float64(size), []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for value >= 1024 && len(units) > 1 {
		value, units = value/1024, units[1:]
	}
	return fmt.Sprintf("%.1f %s", value, units[0])
}
