package observe

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

// Position is a place in the history, which runs from the newest call to the oldest.
type Position struct {
	Created time.Time
	ID      string
}

func (p Position) compare(other Position) int {
	return cmp.Or(other.Created.Compare(p.Created), strings.Compare(other.ID, p.ID))
}

// Search says which entries of the history are wanted. Its functions get jobs that have only their head.
type Search struct {
	// Within leaves out entries altogether: they do not even tell a guest's name.
	Within func(*job.Job) bool
	// Matches, if set, must be true of an entry.
	Matches func(*job.Job) bool
	// Each of the Words must be an entry's VMID, source, caller, job ID or task ID, or else like a Name.
	Words []string
	// Name is a part of a name that the entry's guest had at some time, in any case.
	Name string
	// Since leaves out older entries, and After those up to the end of the last page.
	Since time.Time
	After Position
	Limit int
}

// Page is a part of the history, newest first.
type Page struct {
	Jobs []*job.Job
	// Next is set if more entries match, and Partial if the store could not be read to the end.
	Next    Position
	Partial bool
}

// entry is what a search keeps of each job while it reads the archive.
type entry struct {
	Position
	// key is where the job is archived, unless it is live.
	key, task string
	live      *job.Job
	vmid      int
	source    int
	caller    string
	name      string
	effect    job.Effect
	// happened means that the call took effect, or still may. wanted means that it passed every filter except the words.
	happened, wanted bool
	// names lists every name that its guest has had.
	names *[]string
}

// History searches the live jobs and the archive. An entry that names no guest gets
// the name that its guest had then, if the entries that were read show it.
func History(ctx context.Context, l *store.Ledger, s Search) (page Page) {
	l.FlushNotes(ctx)
	stale := l.Fresh(ctx)
	entries, err := s.read(ctx, l)
	page.Partial = stale != nil || err != nil
	slices.SortFunc(entries, func(a, b *entry) int { return a.compare(b.Position) })
	nameGuests(entries)
	hasWords := s.wordTest()
	entries = slices.DeleteFunc(entries, func(e *entry) bool { return !e.wanted || !hasWords(e) })
	if len(entries) > s.Limit {
		entries = entries[:s.Limit]
		page.Next = entries[s.Limit-1].Position
	}
	for _, e := range entries {
		j := e.live
		if j == nil {
			if j, err = l.ArchivedJob(ctx, e.key); err != nil {
				page.Partial = true
				break
			}
		}
		if j != nil && j.ID == e.ID { // It has not been forgotten just now.
			j = new(*j)
			j.Asked.Name = e.name
			page.Jobs = append(page.Jobs, j)
		}
	}
	return page
}

// read returns each job once, in no order.
func (s Search) read(ctx context.Context, l *store.Ledger) (entries []*entry, err error) {
	byID, wanted := map[string]*entry{}, 0
	// No entry that was made before floor can be on the page.
	floor, oldest := s.Since, time.Time{}
	add := func(key string, j, live *job.Job) {
		if !s.Within(j) {
			return
		}
		outcome := j.Standing()
		e := entry{
			Position: Position{j.Asked.At, j.ID}, key: key, task: j.Reply.TaskID, live: live, vmid: j.Asked.VMID, name: j.Asked.Name, effect: j.Asked.Effect,
			source: j.Asked.Source, caller: j.Asked.Caller,
			happened: j.State != job.Failed && (outcome != job.Sent || j.Asked.Effect == ""),
		}
		e.wanted = !j.Asked.At.Before(s.Since) && (s.After.ID == "" || e.compare(s.After) > 0) && (s.Matches == nil || s.Matches(j))
		if byID[j.ID] != nil {
			return
		}
		byID[j.ID], entries = &e, append(entries, &e)
		if !e.wanted || wanted > s.Limit || len(s.Words) > 0 || s.Name != "" {
			return
		}
		wanted++
		if oldest.IsZero() || j.Asked.At.Before(oldest) {
			oldest = j.Asked.At
		}
		if wanted > s.Limit {
			floor = oldest
		}
	}
	for _, j := range store.Read(l, func(v core.View) []*job.Job { return slices.Collect(v.Jobs()) }) {
		add("", j, j)
	}
	// The archive is in the order in which jobs ended, but for the live ones, which can be written again.
	below := 0
	err = l.History(ctx, func(key string, j *job.Job) bool {
		add(key, j, nil)
		below++
		if !j.End.At.Before(floor) || len(s.Words) > 0 || s.Name != "" {
			below = 0
		}
		return below <= 2*l.Policy().Recent
	})
	return entries, err
}

// nameGuests follows each ID from the making of a guest to its removal, so that a name
// finds all that was done to its guest, and nothing of another guest with that ID.
func nameGuests(newestFirst []*entry) {
	guests := map[int]*[]string{}
	for _, e := range slices.Backward(newestFirst) {
		makes := e.effect == job.Makes || e.effect == job.Replaces
		if e.vmid == 0 || (makes && !e.happened) {
			continue
		}
		if makes || guests[e.vmid] == nil {
			guests[e.vmid] = new([]string)
		}
		e.names = guests[e.vmid]
		switch names := *e.names; {
		case e.name == "" && len(names) > 0:
			e.name = names[len(names)-1]
		case e.name != "" && e.happened:
			*e.names = append(slices.DeleteFunc(names, func(name string) bool { return name == e.name }), e.name)
			*e.names = (*e.names)[max(len(*e.names)-maxNames, 0):]
		}
		if e.effect == job.Removes && e.happened {
			delete(guests, e.vmid)
		}
	}
}

// maxNames bounds the cost of a guest that is renamed without end.
const maxNames = 32

func (s Search) wordTest() func(*entry) bool {
	named := func(e *entry, part string) bool {
		has := func(name string) bool { return strings.Contains(strings.ToLower(name), part) }
		return has(e.name) || (e.names != nil && slices.ContainsFunc(*e.names, has))
	}
	name, lower, vmids := strings.ToLower(s.Name), make([]string, len(s.Words)), make([]int, len(s.Words))
	for i, word := range s.Words {
		lower[i] = strings.ToLower(word)
		vmids[i], _ = pve.ParseVMID(word)
	}
	return func(e *entry) bool {
		for i, word := range lower {
			isGuest := vmids[i] != 0 && (e.vmid == vmids[i] || e.source == vmids[i])
			if !isGuest && !beginsJobID(word, e.ID) && !namesCaller(word, e.caller) && e.task != s.Words[i] && !named(e, word) {
				return false
			}
		}
		return name == "" || named(e, name)
	}
}

// beginsJobID takes four characters or more for the start of an ID. Digits alone are more likely a VMID, so it takes seven of those.
func beginsJobID(word, id string) bool {
	return word == id || strings.HasPrefix(id, word) && (len(word) >= 7 || len(word) >= 4 && strings.ContainsAny(word, "abcdef"))
}

// namesCaller reports whether a word is a caller's user name, or a beginning of the caller that reaches its realm.
func namesCaller(word, caller string) bool {
	if len(word) > len(caller) || !strings.EqualFold(word, caller[:len(word)]) {
		return false
	}
	return strings.Contains(word, "@") || strings.HasPrefix(caller[len(word):], "@")
}
