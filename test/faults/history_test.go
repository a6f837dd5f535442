package faults

import (
	"fmt"
	"maps"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/pve"
)

// A step is one thing that a client saw happen to one ID.
type step struct {
	act  act
	vmid int
	// name is that of the guest, and differs for each clone that a client wants.
	name string
}

type act string

const (
	offered  act = "offered"
	accepted act = "accepted"
	refused  act = "refused"
	// unanswered is a clone that may have held its ID for a while, but never ran.
	unanswered act = "unanswered"
	released   act = "released"
)

// never ends a step whose client heard nothing.
const never = math.MaxInt64

// idState is all that the promises say of one ID.
type idState struct {
	used, maybeHeld bool
	owner           string
}

// idModel allows an ID to be offered once and before any use, and to have one owner at a time.
var idModel = porcupine.Model{
	Init: func() any { return idState{} },
	Step: func(state, input, _ any) (bool, any) {
		id, s := state.(idState), input.(step)
		legal := true
		switch s.act {
		case offered:
			legal, id.used = !id.used, true
		case accepted:
			legal, id.used, id.owner = id.owner == "" || id.owner == s.name, true, s.name
		case refused:
			legal = id.owner != "" || id.maybeHeld
		case unanswered:
			id.maybeHeld = true
		case released:
			if id.owner == s.name {
				id.owner = ""
			}
		}
		return legal, id
	},
}

// history is what clients saw, beside what Proxmox did.
type history struct {
	mu    sync.Mutex
	steps map[int][]porcupine.Operation
	// results has, by name, how each clone with a task ID ended for its client.
	results map[string]string
	// clones counts, by name, the requests that Proxmox acted on, and destroys likewise.
	clones, destroys map[string]int
	// turnedDown has the error of each request whose client was told that it did not run,
	// and ran has the requests that Proxmox acted on. Both go by cloneKey or destroyKey.
	turnedDown map[string]string
	ran        map[string]bool
	// unfinished is what the store had once all was over.
	unfinished []*job.Job
}

func newHistory() *history {
	return &history{
		steps: map[int][]porcupine.Operation{}, results: map[string]string{}, clones: map[string]int{}, destroys: map[string]int{},
		turnedDown: map[string]string{}, ran: map[string]bool{},
	}
}

// cloneKey tells apart the tries of one clone, which differ in their description.
func cloneKey(name, description string) string { return "the clone of " + name + ", " + description }

func destroyKey(name string) string { return "the destroy of " + name }

// saysNotRun reports whether a reply is an error of pvegate's that leaves no doubt.
func saysNotRun(reply *pve.Reply) bool {
	return !reply.OK() && strings.Contains(reply.Reason, "pvegate: ") && !unknownOutcome.MatchString(reply.Reason)
}

var unknownOutcome = regexp.MustCompile(`outcome (is )?unknown`)

var epoch = time.Now()

func tick() int64 { return int64(time.Since(epoch)) }

func (h *history) change(apply func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	apply()
}

func (h *history) saw(s step, from, to int64) {
	h.change(func() {
		h.steps[s.vmid] = append(h.steps[s.vmid], porcupine.Operation{Input: s, Call: from, Return: to})
	})
}

// The promises, as violations names them.
const (
	idTwice  = "an ID had two holders, or was refused while free"
	jobTwice = "a job ran twice"
	jobLost  = "a job was lost"
	laneHeld = "a lane is still held"
	errorRan = "a request that was answered with an error ran"
)

// violations lists the evidence against each promise that was broken.
func (h *history) violations() map[string][]string {
	h.mu.Lock()
	defer h.mu.Unlock()
	found := map[string][]string{}
	broken := func(promise, format string, args ...any) {
		found[promise] = append(found[promise], fmt.Sprintf(format, args...))
	}
	for vmid, steps := range h.steps {
		steps = slices.Clone(steps)
		for i, op := range steps {
			if s := op.Input.(step); s.act == unanswered && h.clones[s.name] > 0 && h.results[s.name] == "" {
				steps[i].Input = step{accepted, vmid, s.name} // Proxmox knows what the client does not.
			}
		}
		if porcupine.CheckOperationsTimeout(idModel, steps, time.Minute) != porcupine.Ok {
			broken(idTwice, "%d: %v", vmid, steps)
		}
	}
	for _, runs := range []map[string]int{h.clones, h.destroys} {
		for name, n := range runs {
			if n > 1 {
				broken(jobTwice, "%s: %d times", name, n)
			}
		}
	}
	for name, result := range h.results {
		if result != "OK" || h.clones[name] == 0 {
			broken(jobLost, "%s: its client read %q, and Proxmox ran it %d times", name, result, h.clones[name])
		}
	}
	for request, reason := range h.turnedDown {
		if h.ran[request] {
			broken(errorRan, "%s: its client read %q", request, reason)
		}
	}
	for _, j := range h.unfinished {
		broken(laneHeld, "%s: %s is %s", j.LaneNames(), j.Asked.Name, j.State)
	}
	return found
}

func TestCheckerNamesEachBrokenPromise(t *testing.T) {
	t.Parallel()
	sound := func() *history {
		h := newHistory()
		h.saw(step{offered, 1, ""}, 0, 1)
		h.saw(step{accepted, 1, "a"}, 2, 5)
		h.saw(step{refused, 1, "b"}, 3, 4)
		h.saw(step{unanswered, 1, "c"}, 3, never)
		h.saw(step{released, 1, "a"}, 10, 15)
		h.saw(step{accepted, 1, "d"}, 11, 12)
		h.results["a"], h.results["d"], h.clones["a"], h.clones["d"], h.destroys["a"] = "OK", "OK", 1, 1, 1
		h.turnedDown[cloneKey("a", "try0")], h.turnedDown[destroyKey("d")] = "pvegate: no", "pvegate: no"
		h.ran[cloneKey("a", "try1")], h.ran[destroyKey("a")] = true, true
		return h
	}
	require.Empty(t, sound().violations())
	for i, c := range []struct {
		promise string
		breach  func(*history)
	}{
		{idTwice, func(h *history) { h.saw(step{offered, 1, ""}, 20, 21) }},
		{idTwice, func(h *history) { h.saw(step{accepted, 1, "e"}, 6, 7) }},
		{idTwice, func(h *history) { h.clones["c"] = 1 }},
		{idTwice, func(h *history) { h.saw(step{refused, 2, "e"}, 0, 1) }},
		{jobTwice, func(h *history) { h.clones["a"]++ }},
		{jobTwice, func(h *history) { h.destroys["a"]++ }},
		{jobLost, func(h *history) { h.results["a"] = "400 no such task" }},
		{jobLost, func(h *history) { h.clones["a"] = 0 }},
		{errorRan, func(h *history) { h.ran[cloneKey("a", "try0")] = true }},
		{errorRan, func(h *history) { h.ran[destroyKey("d")] = true }},
		{laneHeld, func(h *history) { h.unfinished = []*job.Job{{State: job.Running}} }},
	} {
		h := sound()
		c.breach(h)
		require.Equal(t, []string{c.promise}, slices.Collect(maps.Keys(h.violations())), "case %d", i)
	}
}

func TestCheckerTellsARefusalFromADoubt(t *testing.T) {
	t.Parallel()
	for reason, refusal := range map[string]bool{
		"pvegate: the store is unavailable":                                             true,
		"unable to create VM 1: the ID is not available (pvegate: a guest has this ID)": true,
		"pvegate: Proxmox's reply was lost, so the outcome is unknown":                  false,
		"pvegate: outcome unknown: node pve1 has not answered":                          false,
		"Connection timed out": false,
	} {
		require.Equal(t, refusal, saysNotRun(pve.Failure(http.StatusInternalServerError, reason)), reason)
	}
}
