package demo

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/pvegate/pvegate/internal/contain"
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
	// made counts the VMs that the simulator gained, and running those that it runs. nodes has the nodes that they are on.
	made, running int
	nodes         map[string]bool
	took          time.Duration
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
	before, began := map[int]bool{}, time.Now()
	for _, guest := range s.sim.Created() {
		before[guest.VMID] = true
	}
	var wg contain.Group
	for i := range tools {
		wg.Go(func() {
			vmid, err := r.firstID+i, error(nil)
			if r.firstID == 0 {
				vmid, err = client.NextID(ctx)
			}
			if err == nil {
				err = r.provision(ctx, client, vmid, i)
			}
			t.add(vmid, err)
		})
	}
	wg.Wait()
	t.took = time.Since(began)
	_ = s.sim.WaitIdle(ctx) // A tool that failed may have left its clone running. Run reports the end of ctx.
	t.nodes = map[string]bool{}
	for _, guest := range s.sim.Created() {
		if before[guest.VMID] {
			continue
		}
		t.made++
		t.nodes[guest.Node] = true
		if guest.Running {
			t.running++
		}
	}
}

// provision is one tool's work. It waits only for the task of its last call.
func (r round) provision(ctx context.Context, client pve.Client, vmid, tool int) error {
	call := func(method string, guest int, path, form string) (string, error) {
		reply, err := client.Do(ctx, pve.Request{Method: method, Target: fmt.Sprintf("/api2/json/nodes/%s/qemu/%d/%s", node, guest, path), Body: []byte(form)})
		if err != nil {
			return "", err
		}
		answer, err := pve.Decode[string](reply)
		return answer.Data, err
	}
	form := fmt.Sprintf("full=1&newid=%d&name=tool-%d", vmid, tool+1)
	if r.spread {
		form += "&target=" + nodes[tool%len(nodes)]
	}
	upid, err := call(http.MethodPost, template, "clone", form)
	if r.hasty && err == nil {
		time.Sleep(pollEvery) // By then Proxmox has the new VM, and has it locked.
		if _, err = call(http.MethodPut, vmid, "config", "memory=2048"); err == nil {
			upid, err = call(http.MethodPost, vmid, "status/start", "")
		}
	}
	task, _ := pve.ParseUPID(upid)
	for exit := ""; err == nil; time.Sleep(pollEvery) {
		if exit, err = client.TaskExit(ctx, task); pve.Succeeded(exit) {
			return nil
		} else if exit != "" {
			return errors.New(exit)
		}
	}
	return err
}
