package demo

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
)

const pollEvery = 100 * time.Millisecond

// tally is how one side fared in a round.
type tally struct {
	mu        sync.Mutex
	succeeded int
	errors    []error
	ids       map[int]bool
	// made counts the VMs that the simulator gained.
	made int
	took time.Duration
}

func (t *tally) add(vmid int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ids == nil {
		t.ids = map[int]bool{}
	}
	if t.ids[vmid] = true; err != nil {
		t.errors = append(t.errors, err)
	} else {
		t.succeeded++
	}
}

func (t *tally) counts() (succeeded, failed int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.succeeded, len(t.errors)
}

// play runs all the tools at once.
func (s *side) play(ctx context.Context, r round, t *tally) {
	s.sim.UpdateTimings(func(timings *pvesim.Timings) { timings.Allocate = time.Duration(float64(r.allocate) * pace) })
	token := s.sim.RootToken()
	client := pve.Client{Transport: s, Credential: pve.Credential{Token: token.ID + "=" + token.Secret}}
	before, began := len(s.sim.Created()), time.Now()
	var wg sync.WaitGroup
	for i := range tools {
		wg.Go(func() {
			vmid, err := r.firstID+i, error(nil)
			if r.firstID == 0 {
				vmid, err = client.NextID(ctx)
			}
			if err == nil {
				err = clone(ctx, client, vmid, fmt.Sprint("tool-", i+1))
			}
			t.add(vmid, err)
		})
	}
	wg.Wait()
	t.made, t.took = len(s.sim.Created())-before, time.Since(began)
}

func clone(ctx context.Context, client pve.Client, vmid int, name string) error {
	reply, err := client.Do(ctx, pve.Request{
		Method: http.MethodPost, Target: fmt.Sprintf("/api2/json/nodes/%s/qemu/%d/clone", node, template),
		Body: fmt.Appendf(nil, "full=1&newid=%d&name=%s", vmid, name),
	})
	if err != nil {
		return err
	}
	answer, err := pve.Decode[string](reply)
	task, _ := pve.ParseUPID(answer.Data)
	for exit := ""; err == nil; time.Sleep(pollEvery) {
		if exit, err = client.TaskExit(ctx, task); pve.Succeeded(exit) {
			return nil
		} else if exit != "" {
			return errors.New(exit)
		}
	}
	return err
}
