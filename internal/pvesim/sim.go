package pvesim

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
)

// Config describes a cluster. The zero value is one fast node without guests.
type Config struct {
	// Nodes names the nodes. The default is one, "pve1".
	Nodes []string
	// Listen fixes the address of the nodes it names. The others get a free loopback port.
	Listen map[string]string
	// Storages defaults to DefaultStorages.
	Storages []Storage
	// Timings defaults to Fast.
	Timings Timings
	// Old answers as Proxmox VE 8.3 does: no message in JSON errors, and a shorter clone log.
	Old bool
	// KeepTasks is how many finished tasks each node remembers. Zero keeps them all.
	KeepTasks int
	// Workers is how many calls each node's pvedaemon serves at once. The default is Proxmox's, three.
	Workers int
	// Journal keeps every write for Sim.Writes.
	Journal bool
}

// Sim is a running cluster. Its methods are safe for concurrent use. Those that
// set a scene panic when given a node, storage, role or guest that does not exist.
type Sim struct {
	old         bool
	keepTasks   int
	keepJournal bool
	authority   *authority
	nodes       []*Node
	secret      []byte
	root        Token
	timings     atomic.Pointer[Timings]
	done        chan struct{}
	closeOnce   sync.Once
	running     sync.WaitGroup

	mu        sync.Mutex
	changed   signal // anything that WaitFor may be watching
	retimed   signal
	taskEnded signal
	storages  []*Storage
	stores    map[storeKey]*store
	guests    map[int]*guest
	reported  map[int]report
	firewalls map[int]Firewall
	tasks     map[string]*task
	taskSeq   int
	nextID    idRange
	access    access
	faults    faults
	stats     Stats
	waits     map[*wait]bool
	serving   int // calls in their handlers
	daemons   int // processes that are neither calls nor tasks
	journal   []*Write

	sdnToken     string // empty while nobody has the SDN lock
	clusterLocks map[string]*flock
	ha           map[string]*haResource // by service ID, such as vm:100
	replications map[string]int         // the jobs' guests, by job ID
}

// Start brings a cluster up. Close it when done.
func Start(cfg Config) (*Sim, error) {
	if len(cfg.Nodes) == 0 {
		cfg.Nodes = []string{"pve1"}
	}
	if cfg.Storages == nil {
		cfg.Storages = DefaultStorages()
	}
	if cfg.Timings == (Timings{}) {
		cfg.Timings = Fast()
	}
	ca, err := newAuthority()
	if err != nil {
		return nil, err
	}
	s := &Sim{
		old: cfg.Old, keepTasks: cfg.KeepTasks, keepJournal: cfg.Journal, authority: ca,
		secret:    []byte(rand.Text()),
		done:      make(chan struct{}),
		stores:    map[storeKey]*store{},
		guests:    map[int]*guest{},
		reported:  map[int]report{},
		firewalls: map[int]Firewall{},
		tasks:     map[string]*task{},
		waits:     map[*wait]bool{},
		access:    newAccess(),
		stats:     Stats{Requests: map[string]int{}},

		clusterLocks: map[string]*flock{},
		ha:           map[string]*haResource{},
		replications: map[string]int{},
	}
	s.timings.Store(&cfg.Timings)
	s.root = s.AddToken(rootUser+"!root", false)
	if err := s.build(cfg); err != nil {
		s.Close()
		return nil, err
	}
	s.running.Go(s.reportGuests)
	return s, nil
}

func (s *Sim) build(cfg Config) error {
	for _, st := range cfg.Storages {
		if err := s.addStorage(st); err != nil {
			return err
		}
	}
	for _, name := range cfg.Nodes {
		if !nodeName.MatchString(name) || name == "localhost" || s.node(name) != nil {
			return fmt.Errorf("node name %q is invalid or repeated", name)
		}
		n, err := newNode(s, name, cfg.Listen[name], cmp.Or(cfg.Workers, daemonWorkers))
		if err != nil {
			return err
		}
		s.nodes = append(s.nodes, n)
	}
	for _, n := range s.nodes {
		if err := n.Up(); err != nil {
			return err
		}
	}
	return nil
}

// Close stops the listeners, ends every task and waits for all of it.
func (s *Sim) Close() {
	s.closeOnce.Do(func() { close(s.done) })
	for _, n := range s.nodes {
		n.Down()
	}
	s.running.Wait()
}

// URL is the first node's address, as https://host:port.
func (s *Sim) URL() string { return s.nodes[0].URL() }

// URLs lists every node's address.
func (s *Sim) URLs() []string {
	urls := make([]string, len(s.nodes))
	for i, n := range s.nodes {
		urls[i] = n.URL()
	}
	return urls
}

// Nodes lists the nodes in the order of Config.Nodes.
func (s *Sim) Nodes() []*Node { return append([]*Node(nil), s.nodes...) }

// Node returns the node of that name.
func (s *Sim) Node(name string) *Node {
	n := s.node(name)
	if n == nil {
		panic("pvesim: no node " + name)
	}
	return n
}

func (s *Sim) node(name string) *Node {
	for _, n := range s.nodes {
		if n.name == name {
			return n
		}
	}
	return nil
}

// unlock releases the cluster after a change and wakes those in WaitFor.
func (s *Sim) unlock() {
	s.changed.fire()
	s.mu.Unlock()
}

var errClosed = errors.New("the simulator is closed")

func must(err error) {
	if err != nil {
		panic("pvesim: " + err.Error())
	}
}
