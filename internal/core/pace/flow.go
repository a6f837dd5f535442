package pace

import (
	"math"
	"slices"
	"time"
)

// A storage's knee is the number of copies beyond which another adds no throughput, and
// only makes them all end later. It is found as TCP Vegas finds a link's: if a copy runs
// at two thirds of its own speed while six run, the storage is doing the work of four.
//
// Speeds are in percent, because the bytes in a log are of the disk's nominal size, however
// little of it holds data. So only like is compared with like: the openings of two
// copies of one disk or, for a disk that nobody else is copying, two stretches of its copy.

const (
	// Stretch is the percentage of a copy that is timed as one sample. Logs report whole percents.
	Stretch = 4
	// slowOpening is the time after which a single percent will do for a copy's first, for which other jobs may wait.
	slowOpening = 2 * time.Second
	// nearby is how many percent apart two stretches of one disk may be, and still be alike.
	nearby = 4 * Stretch

	// apart is the least ratio between two numbers of copies at which their speeds tell anything.
	apart = 1.3
	// A copy that keeps more than unhindered of its speed has lost none. One that keeps
	// less than hindered has lost more than noise would explain.
	unhindered, hindered = 0.9, 0.68
	// A copy that keeps more than alike of its speed may only have been less lucky.
	alike = 0.75
	// headroom keeps the cap just over the knee. That fills the gaps in which a job
	// allocates, and shows when the storage has come to take more.
	headroom = 1.25

	// A ramp begins with firstRamp copies. From then on, rampBy times as many may run as have been seen to lose no speed.
	firstRamp, rampBy = 3, 2
	// firstSample is how long a ramp waits for its first sample.
	firstSample = 5 * time.Second
	// countsFor is how long a copy counts against the knee, so that huge or hung ones keep nobody out for long.
	countsFor = 5 * time.Minute
	// maxOpenings bounds the disks whose openings are kept.
	maxOpenings = 16
)

// Flow is what the progress of its copies has shown of a storage. It is a pure controller,
// and its methods change no slice in place.
type Flow struct {
	// Knee is zero until copies have been seen to hinder each other.
	Knee float64 `json:"knee,omitempty"`
	// Suspect is the knee that one sample has shown. It takes a second to be believed.
	Suspect float64 `json:"suspect,omitempty"`
	// Untold counts the copies that have ended at the cap since the last useful comparison of speeds.
	Untold int `json:"untold,omitempty"`

	// Ramp limits the copies until RampEnds, so that speeds are seen while few run. It begins when a copy first
	// reports progress or, on a storage with a knee, when the first copy begins.
	Ramp     int       `json:"ramp,omitempty"`
	RampEnds time.Time `json:"ramp_ends,omitzero"`

	// Meters are those of the running copies, as they stood at Counted.
	Meters  []meter   `json:"meters,omitempty"`
	Counted time.Time `json:"counted,omitzero"`
	// Openings has each disk's first stretch, with as few copies beside it as there have been since the storage was idle.
	Openings []sample `json:"openings,omitempty"`
}

// sample is the speed of a stretch of a disk, in percent a second, while so many copies ran.
type sample struct {
	Disk   uint32  `json:"disk"`
	End    float64 `json:"end"`
	Speed  float64 `json:"speed"`
	Copies float64 `json:"copies"`
}

// meter times one copy.
type meter struct {
	Job   string    `json:"job"`
	Disk  uint32    `json:"disk"`
	Began time.Time `json:"began"`
	// The present stretch began at Since and Percent. Share sums its seconds, each divided by the copies then running.
	Since   time.Time `json:"since"`
	Percent float64   `json:"percent,omitempty"`
	Share   float64   `json:"share,omitempty"`
	// Earlier is the stretch with which the present one will be compared. It is zero during the opening.
	Earlier sample `json:"earlier,omitzero"`
}

// cap is how many copies the knee allows. Speeds tell nothing while the number of copies stays the same, so
// after every three such rounds the cap rises by half, until they do.
func (f *Flow) cap() int {
	if f.Knee == 0 {
		return maxCap
	}
	steady := max(int(math.Ceil(f.Knee*headroom-0.25)), minCap)
	return min(steady+f.Untold/(3*steady)*(steady+1)/2, maxCap)
}

// limit is how many jobs may copy now, given how many are queued. A batch's last few start early, because on
// their own they would leave the storage underused and make the batch take longer.
func (f *Flow) limit(now time.Time, queued int) int {
	limit := f.cap()
	if f.Knee > 0 && float64(queued) < math.Round(f.Knee) {
		limit = maxCap
	}
	if now.Before(f.RampEnds) {
		return min(limit, f.Ramp)
	}
	return limit
}

func (f *Flow) meterOf(job string) int {
	return slices.IndexFunc(f.Meters, func(m meter) bool { return m.Job == job })
}

// counts reports whether a job's copy counts against the limit.
func (f *Flow) counts(now time.Time, job string) bool {
	at := f.meterOf(job)
	return at >= 0 && now.Sub(f.Meters[at].Began) < countsFor
}

// count brings the meters up to date, and makes them safe to change.
func (f *Flow) count(now time.Time) {
	f.Meters = slices.Clone(f.Meters)
	for i := range f.Meters {
		f.Meters[i].Share += max(now.Sub(f.Counted), 0).Seconds() / float64(len(f.Meters))
	}
	f.Counted = now
}

// see records a job's progress through a disk, and reports whether anything changed. If the storage was idle, the ramp starts again.
func (f *Flow) see(now time.Time, job string, disk uint32, percent float64) bool {
	at := f.meterOf(job)
	if at < 0 || f.Meters[at].Disk != disk {
		f.end(now, job)
		f.count(now)
		if len(f.Meters) == 0 {
			f.Openings, f.Suspect, f.Ramp, f.RampEnds = nil, 0, firstRamp, time.Time{}
			if f.Knee > 0 {
				f.Ramp, f.RampEnds = minCap, now.Add(firstSample)
			}
		}
		f.Meters = append(f.Meters, meter{Job: job, Disk: disk, Began: now, Since: now, Percent: percent})
		return true
	}
	m := &f.Meters[at]
	opening, done, took := m.Earlier.Speed == 0, percent-m.Percent, now.Sub(m.Since)
	whole := took > 0 && percent < 100 && (done >= Stretch || (opening && done >= 1 && took >= slowOpening))
	if kept := f.openingOf(disk); opening && kept >= 0 {
		whole = whole && percent >= min(f.Openings[kept].End, Stretch)
	}
	hasTwin := slices.ContainsFunc(f.Meters, func(other meter) bool { return other.Disk == disk && other.Job != job })
	if opening && !whole && done > 0 && percent < 100 && len(f.Openings) == 0 && !now.Before(f.RampEnds) {
		f.RampEnds = now.Add(firstSample) // The copy reports progress, so a sample will come.
		return true
	}
	if !whole || (hasTwin && !opening) {
		return false
	}
	f.count(now)
	m = &f.Meters[at]
	s := sample{Disk: disk, End: percent, Speed: done / took.Seconds(), Copies: min(max(took.Seconds()/m.Share, 1), maxCap)}
	m.Since, m.Percent, m.Share = now, percent, 0

	if opening {
		if len(f.Openings) == 0 { // There is nothing to compare the first sample with, until more copies run.
			f.Ramp = max(f.Ramp, int(math.Ceil(apart*s.Copies))+1)
		}
		f.open(s)
		f.RampEnds = now.Add(min(8*took, countsFor))
	}
	if opening || f.compare(m.Earlier, s) || s.End-m.Earlier.End > nearby {
		m.Earlier = s
	}
	return true
}

func (f *Flow) openingOf(disk uint32) int {
	return slices.IndexFunc(f.Openings, func(kept sample) bool { return kept.Disk == disk })
}

// open compares a copy's opening with the one kept for its disk, and keeps the better yardstick.
func (f *Flow) open(s sample) {
	f.Openings = slices.Clone(f.Openings)
	at := f.openingOf(s.Disk)
	if at < 0 {
		f.Openings = append(f.Openings[max(len(f.Openings)+1-maxOpenings, 0):], s)
		return
	}
	f.compare(f.Openings[at], s)
	// If all copies have become slower for some other reason, the cap falls to its least. A new yardstick lets it rise again.
	if s.Copies < f.Openings[at].Copies || (f.cap() == minCap && s.Copies < minCap*apart) {
		f.Openings[at] = s
	} else if f.Knee == 0 && s.Copies <= firstRamp && s.Speed > alike*f.Openings[at].Speed && s.Speed < f.Openings[at].Speed {
		f.Openings[at].Speed = (f.Openings[at].Speed + s.Speed) / 2 // One lucky yardstick must not make a knee.
	}
}

// compare learns from two samples of similar work, and reports whether the comparison was useful.
func (f *Flow) compare(few, many sample) bool {
	if few.Copies > many.Copies {
		few, many = many, few
	}
	kept := many.Speed / few.Speed
	if many.Copies < few.Copies*apart || kept > 2 { // No copy gains that much from company: it met an empty stretch.
		return false
	}
	// worth is how many full-speed copies the many add up to. If that is no more than the few, the knee is lower still.
	worth := many.Copies * min(kept, 1)
	gained := worth > few.Copies*(1+apart)/2
	if !gained {
		worth = few.Copies / headroom
	}
	f.Untold = 0
	switch {
	case f.Knee == 0 && kept >= hindered:
		f.Suspect, f.Ramp = 0, max(f.Ramp, int(math.Round(rampBy*worth)))
	case f.Knee == 0 && f.Suspect == 0:
		f.Suspect = worth
	case f.Knee == 0:
		f.Knee, f.Suspect = (f.Suspect+worth)/2, 0
	case kept >= unhindered && many.Copies >= 2*few.Copies:
		f.Knee, f.Ramp = max(f.Knee, many.Copies), max(f.Ramp, int(math.Round(rampBy*many.Copies)))
	case worth > f.Knee && gained: // Numbers that are close prove less.
		f.Knee += (worth - f.Knee) * min(worth/few.Copies-1, 1) / 2
	case worth < f.Knee && (kept < hindered || (kept < unhindered && (many.Copies > f.Knee || many.Copies >= 2*few.Copies))):
		f.Knee += (worth - f.Knee) / 2
	}
	return true
}

// end removes a job's meter, and reports whether it had one.
func (f *Flow) end(now time.Time, job string) bool {
	at := f.meterOf(job)
	if at < 0 {
		return false
	}
	if f.Meters[at].Earlier.Speed == 0 { // Copies here are too short to be timed.
		f.RampEnds = time.Time{}
	}
	if f.Knee > 0 && len(f.Meters) >= f.cap()-1 {
		f.Untold++
	}
	f.count(now)
	f.Meters = slices.Delete(f.Meters, at, at+1)
	return true
}
