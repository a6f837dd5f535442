package released

import (
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

func TestReplicasAreReplacedOneAtATimeWhileClientsWork(t *testing.T) {
	t.Parallel()
	program := today(t)
	const replicas, workers = 3, 6
	s := newSite(t, redis)
	// One slow copy at a time keeps a queue, in which ci's clones get issued task IDs and the other's are held.
	s.UpdateStorage("single", func(storage *pvesim.Storage) { storage.Copy = 100 * time.Millisecond })
	config := "PVEGATE_CONFIG=" + s.write("hasty.yaml", []byte("callers: {ci@pve: {answer-after: 50ms}}"))

	var fleet [replicas]*replica
	w := workload{site: s, serving: make([]atomic.Pointer[client], replicas), made: map[int]bool{}}
	start := func(i int) {
		fleet[i] = s.serve(program, config)
		c := fleet[i].client(ci, capmox)
		w.serving[i].Store(&c)
	}
	for i := range fleet {
		start(i)
	}

	var working sync.WaitGroup
	finish := func() {
		w.over.Store(true)
		working.Wait()
	}
	defer finish()
	for i := range workers {
		working.Go(func() { w.work([]pvesim.Token{ci, other}[i%2], []string{capmox, terraform}[i%2]) })
	}
	awaitRound := func() {
		target := w.count() + workers
		s.poll("a round of clones", func() bool { return w.count() >= target || t.Failed() })
	}
	for i := range fleet {
		awaitRound()
		w.serving[i].Store(nil)
		fleet[i].stop()
		start(i)
	}
	awaitRound()
	finish()

	for vmid := range w.made {
		require.Equal(t, []string{"OK"}, s.exits("qmclone", vmid), "guest %d", vmid)
	}
	require.Equal(t, len(w.made), s.Count(pvesim.RouteClone))
	require.Empty(t, w.serving[0].Load().status().Jobs)
	require.NotEmpty(t, fleet[0].events("started"), "the first new replica worked beside the old")
}

// A workload is clients that make guests through a load balancer.
type workload struct {
	site *site
	// serving has a client of each replica that the balancer sends to.
	serving []atomic.Pointer[client]
	turn    atomic.Uint32
	over    atomic.Bool

	mu   sync.Mutex
	made map[int]bool
}

func (w *workload) count() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.made)
}

// call goes to each replica in turn. Like a balancer, it tries the next if one
// has left the fleet without answering.
func (w *workload) call(header http.Header, method, path, form string) reply {
	for {
		slot := &w.serving[int(w.turn.Add(1))%len(w.serving)]
		if chosen := slot.Load(); chosen != nil {
			c := *chosen
			c.header = header
			if r := c.do(method, path, form); r.code != 0 || slot.Load() == chosen {
				return r
			}
		}
	}
}

func (w *workload) work(token pvesim.Token, userAgent string) {
	header := http.Header{"Authorization": {token.Header()}, "User-Agent": {userAgent}}
	for !w.over.Load() {
		if err := w.makeGuest(header); err != nil {
			w.site.t.Error(err)
			return
		}
	}
}

func (w *workload) makeGuest(header http.Header) error {
	offer := w.call(header, http.MethodGet, "cluster/nextid", "")
	vmid, err := strconv.Atoi(offer.data())
	if err != nil {
		return fmt.Errorf("nextid: %s", offer.status)
	}
	clone := w.call(header, http.MethodPost, guestPath(template)+"/clone", cloneForm(vmid, "single"))
	if clone.data() == "" {
		return fmt.Errorf("clone of %d: %s", vmid, clone.status)
	}
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for ; ; <-ticker.C {
		switch r := w.call(header, http.MethodGet, taskPath(clone.data())+"/status", ""); {
		case r.exit() == "OK":
			w.mu.Lock()
			defer w.mu.Unlock()
			w.made[vmid] = true
			return nil
		case r.code != http.StatusOK || r.exit() != "":
			return fmt.Errorf("task of %d: %s %s", vmid, r.status, r.exit())
		}
	}
}
