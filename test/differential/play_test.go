package differential

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

// call is what became of one step.
type call struct {
	step
	line  int
	round int // how many rests came before it

	// found is the guest in its path just before it was sent, and underHA whether HA managed that.
	found   pvesim.Guest
	underHA bool
	// It arrived between sentAt and arrivedAt.
	sentAt, arrivedAt time.Time
	// answered is closed once upid and answeredAt are set, and err if the call itself was refused.
	answered   chan struct{}
	answeredAt time.Time
	upid       string
	err        error
	// abandoned means that the client hung up, and never learnt the outcome.
	abandoned bool
	// late means that this is a stop, and that it stayed away from Proxmox while nothing there had its guest.
	late bool
	// writes are the times that it reached Proxmox, and restedAt is when all was next quiet.
	writes   []pvesim.Write
	restedAt time.Time
}

// history is one run of a script.
type history struct {
	calls []*call
	state map[string][]string
	tasks []pvesim.Task
	// stuck says what the run was waiting for when it gave up.
	stuck string
}

// setup is what a run through pvegate needs beside its script.
type setup struct {
	// patience is how many times pvegate must have answered other requests before a stop counts as late. A count, unlike
	// a time, stretches with the load on the machine.
	patience int
	// giveUp is when a run counts as hung.
	giveUp time.Duration
	// sabotage makes the run go wrong, to test the checks.
	sabotage func(*pvesim.Sim)
}

// player runs one script on a cluster of its own.
type player struct {
	history
	setup
	ctx     context.Context
	sim     *pvesim.Sim
	clients map[string]client
	// operator reads pvegate's status. It is nil in a direct run.
	operator *client

	round    int
	releases []func()
	calling  sync.WaitGroup
}

func newPlayer(t *testing.T, s script, sim *pvesim.Sim, trust *tls.Config, front string) *player {
	// Proxmox ends a connection after most answers, so handshakes are much of what a run costs.
	trust.ClientSessionCache, trust.CurvePreferences = tls.NewLRUClientSessionCache(0), []tls.CurveID{tls.X25519}
	p := &player{ctx: t.Context(), sim: sim, clients: map[string]client{}}
	for who, token := range populate(sim) {
		transport := &http.Transport{TLSClientConfig: trust, MaxIdleConnsPerHost: 16}
		t.Cleanup(transport.CloseIdleConnections)
		c := client{programs[s.programOf(who)], &http.Client{Transport: transport}, front, token}
		require.NotEmpty(t, c.agent, "%s uses an unknown program", who)
		if who == outsider {
			c.base = sim.URL()
		}
		p.clients[who] = c
	}
	return p
}

func direct(t *testing.T, s script) *player {
	sim, err := pvesim.Start(clusterConfig())
	require.NoError(t, err)
	t.Cleanup(sim.Close)
	sim.AddTemplate("pve1", rig.Template, "local-lvm")
	return newPlayer(t, s, sim, sim.TLSConfig(), sim.URL())
}

func throughPvegate(t *testing.T, s script, with setup) *player {
	var prompt []string // so that no run sits out an impatient client's usual seconds
	for _, who := range everyone {
		if programs[s.programOf(who)].impatient {
			prompt = append(prompt, fmt.Sprintf("%q: {answer-after: 10ms}", tokenID(who)))
		}
	}
	r := rig.Start(t, rig.Options{Sim: clusterConfig(), Quiet: true, YAML: "callers: {" + strings.Join(prompt, ", ") + "}"})
	p := newPlayer(t, s, r.Sim, r.TLS(), r.URL(0))
	p.setup, p.operator = with, new(p.clients[root])
	ctx, cancel := context.WithTimeout(p.ctx, with.giveUp)
	t.Cleanup(cancel)
	p.ctx = ctx
	if with.sabotage != nil {
		with.sabotage(r.Sim)
	}
	return p
}

func (p *player) play(s script) history {
	for line, step := range s {
		// An obstacle that came in mid-round would meet calls that pvegate has queued, though directly they are long done.
		if step.isObstacle() && slices.ContainsFunc(p.calls, func(c *call) bool { return c.round == p.round && !c.isObstacle() }) {
			p.rest()
		}
		switch {
		case step.isCall():
			p.begin(line, step)
		case step.verb == "hold":
			p.releases = append(p.releases, hold(p.sim, step.target, step.form))
		case step.verb == "skip":
			p.skip(step.target)
		case step.verb == "WATCH":
			p.watch(step.who)
		case step.verb == "rest":
			p.rest()
		}
		p.until("the cluster to stand still", p.sim.Still)
	}
	p.rest()
	for _, c := range p.calls {
		if c.err == nil && c.manner != awaited {
			c.err = p.clients[c.who].await(p.ctx, c.upid)
		}
	}
	p.rest()
	for _, c := range p.calls {
		c.writes = p.writesOf(c)
	}
	p.state, p.tasks = state(p.sim), p.sim.Tasks()
	return p.history
}

// until polls, and gives up with the run.
func (p *player) until(what string, done func() bool) {
	for !done() && pause(p.ctx) == nil {
	}
	if p.ctx.Err() != nil && p.stuck == "" {
		p.stuck = what
	}
}

// queue is what pvegate's status API says of the unfinished jobs.
type queue struct {
	Now  time.Time
	Jobs []job
}

type job struct {
	Caller  string
	Created time.Time
}

func (p *player) queue() (q queue, err error) {
	if p.operator != nil {
		err = p.operator.fetch(p.ctx, http.MethodGet, "/pvegate/api/v1/status", "", "", &q)
	}
	return q, err
}

// writesOf goes by a call's mark. A clone that pvegate has rewritten has none, and is known by its description.
// The unmarked writes to its guest that follow are its further steps.
func (p *player) writesOf(c *call) (writes []pvesim.Write) {
	travels := false
	for _, w := range p.sim.Writes() {
		marked, onItsGuest := w.Query != "", strconv.Itoa(cmp.Or(w.NewID, w.VMID)) == c.makes()
		if onItsGuest && w.NewID != 0 {
			travels = !marked && w.Params["description"] == c.param("description")
		}
		if strings.HasPrefix(w.Query+"&", c.mark(c.line)+"&") || travels && onItsGuest && !marked {
			writes = append(writes, w)
		}
	}
	return writes
}

// guest is empty if there is none with that ID.
func (p *player) guest(id string) pvesim.Guest {
	vmid, _ := strconv.Atoi(id)
	g, _ := p.sim.Guest(vmid)
	return g
}

func (c *call) isAnswered() bool {
	select {
	case <-c.answered:
		return true
	default:
		return false
	}
}

// begin makes a call, and returns once it has arrived, so that the script's order is the order of arrival.
func (p *player) begin(line int, s step) {
	c, caller := &call{step: s, line: line, round: p.round, answered: make(chan struct{})}, p.clients[s.who]
	for _, earlier := range p.calls {
		// No client makes a guest anew before it has heard that the old one will go.
		if earlier.isDestroy() && s.makesGuestOf(earlier.step) {
			p.insist(earlier.String()+" to be answered", earlier.isAnswered)
		}
	}
	c.found = p.guest(s.inPath())
	c.underHA = p.sim.HAState(c.found.VMID) != ""
	p.calls, c.sentAt = append(p.calls, c), time.Now()
	before, _ := p.queue()
	ctx, hangUp := context.WithCancel(p.ctx)
	p.calling.Go(func() {
		defer hangUp()
		if s.verb == "ATTACH" {
			c.err = caller.checkSlot(ctx, s)
		}
		if c.err == nil {
			c.upid, c.err = caller.send(ctx, line, s)
		}
		c.abandoned, c.answeredAt = c.err != nil && ctx.Err() != nil, time.Now()
		close(c.answered)
		if c.err == nil && s.manner == awaited {
			c.err = caller.await(ctx, c.upid)
		}
	})
	c.late = s.isStop() && p.operator != nil && p.isLate(c)
	p.insist(s.String()+" to arrive", func() bool { return p.hasArrived(c, before.Now) })
	c.arrivedAt = time.Now()
	if s.manner == hangsUp {
		hangUp()
	}
}

// pollsBeforeLettingGo is how long the holds stay while the script cannot go on without an answer.
const pollsBeforeLettingGo = 100

// insist is until for something that the holds may be preventing. A direct run keeps them, and so never has the easier time.
func (p *player) insist(what string, done func() bool) {
	polls := 0
	p.until(what, func() bool {
		polls++
		if polls == pollsBeforeLettingGo && p.operator != nil {
			p.letGo()
		}
		return done()
	})
}

// hasArrived reports whether a call is answered, or has been accepted by Proxmox, or has become a job since it was sent.
// pvegate may also keep a call in a way that shows nowhere, and then the only proof is its answer.
func (p *player) hasArrived(c *call, sent time.Time) bool {
	if c.isAnswered() || slices.ContainsFunc(p.writesOf(c), func(w pvesim.Write) bool { return w.Error == "" }) {
		return true
	}
	q, _ := p.queue()
	return slices.ContainsFunc(q.Jobs, func(j job) bool { return j.Caller == tokenID(c.who) && j.Created.After(sent) })
}

// isLate watches a stop for as long as it has no reason to wait, and reports whether it waits all the same.
func (p *player) isLate(stop *call) bool {
	id, _ := strconv.Atoi(stop.guest())
	if slices.ContainsFunc(p.calls, func(c *call) bool {
		bringsIt := c.isMigration() && c.param("target") == stop.node()
		// HA would drop a stop that came while it starts or moves the guest.
		occupiesHA := stop.underHA && (c.isMigration() || c.isStart())
		return c.round == p.round && (c.makesGuestOf(stop.step) || c.guest() == stop.guest() && (bringsIt || occupiesHA))
	}) {
		return false
	}
	for range p.patience {
		g, exists := p.sim.Guest(id)
		busy := slices.ContainsFunc(p.sim.Writes(), func(w pvesim.Write) bool {
			return w.VMID == id && w.Ended.IsZero() && !strings.HasSuffix(w.Path, "/shutdown")
		})
		if !exists || g.Config["lock"] != "" || busy || len(p.writesOf(stop)) > 0 {
			return false
		}
		answered := stop.isAnswered()
		q, err := p.queue()
		if err != nil || answered && (stop.upid == "" || len(q.Jobs) == 0) || pause(p.ctx) != nil {
			return false
		}
	}
	return true
}

// skip first gives pvegate a moment to send what it is about to, so that more calls meet the timeout.
func (p *player) skip(seconds string) {
	for i := 0; i < 15 && p.operator != nil; i++ {
		_ = pause(p.ctx)
	}
	n, _ := strconv.Atoi(seconds)
	p.until("the cluster to stand still", func() bool { return p.sim.SkipAhead(time.Duration(n) * time.Second * lockScale) })
}

func (p *player) watch(who string) {
	watcher := p.clients[who]
	watcher.readsList = false
	for _, c := range p.calls {
		if c.who != who && c.isAnswered() && c.upid != "" {
			_, _ = watcher.exitStatus(p.ctx, c.upid) // It may well be refused.
		}
	}
}

func (p *player) letGo() {
	for _, release := range p.releases {
		release()
	}
	p.releases = nil
}

// rest ends the round. It returns once no client waits, pvegate has no job, and no task runs.
func (p *player) rest() {
	p.letGo()
	p.calling.Wait()
	p.until("everything to end", func() bool {
		idle := func() bool { return p.sim.Still() && p.sim.Stats().RunningTasks == 0 }
		writes, wasIdle := len(p.sim.Writes()), idle()
		q, err := p.queue()
		return wasIdle && err == nil && len(q.Jobs) == 0 && idle() && writes == len(p.sim.Writes())
	})
	for _, c := range p.calls {
		if c.round == p.round {
			c.restedAt = time.Now()
		}
	}
	p.round++
}

// inTurn runs calls one at a time on an idle cluster, and returns each one's error. An ATTACH that finds its
// slot taken has failed, but still writes, since the call that it stands for did.
func (p *player) inTurn(calls []*call) map[*call]error {
	errs := map[*call]error{}
	for i, c := range calls {
		if c.verb == "ATTACH" {
			errs[c] = p.clients[c.who].checkSlot(p.ctx, p.asMeant(c, calls[:i]))
		}
		if err := p.byHand(c, calls[:i]); err != nil {
			errs[c] = err
		}
	}
	return errs
}

// run sends a step in a call's name, and returns once it and all that HA does about it have ended.
func (p *player) run(c *call, s step) error {
	upid, err := p.clients[c.who].send(p.ctx, c.line, s)
	_ = p.sim.WaitHA(p.ctx)
	if err != nil {
		return err
	}
	return p.clients[c.who].await(p.ctx, upid)
}
