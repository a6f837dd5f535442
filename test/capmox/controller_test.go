// Package capmox puts pvegate through the calls that Cluster API's Proxmox
// provider makes, in its order, through its client library, and with its
// reactions to errors. test/realclients runs the provider itself.
package capmox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/luthermonson/go-proxmox"

	"github.com/pvegate/pvegate/test/rig"
)

const node = "pve1"

// errWedged ends a machine for good. After any other error the provider comes back.
var (
	errWedged    = errors.New("the machine is wedged")
	errExhausted = fmt.Errorf("%w: no ID in the range is free", errWedged)
)

// machine is what the provider remembers of one VM.
type machine struct {
	name string
	vmid int
	task proxmox.UPID
	// step is an index of steps. Past the last, the machine is ready as soon as its VM can be read.
	step int
	// lostStep is the provider's worst habit. It keeps the step in the same field as the last failure,
	// so after an error from the clone or the start it skips to the last step, and calls the machine ready.
	lostStep bool
}

// controller has one worker, which visits its machines in turn. The provider has one for all the
// clusters that it manages, so several of these stand for several management clusters.
type controller struct {
	client   *proxmox.Client
	name     string
	pool     string
	from, to int // its vmIDRange, if any
	machines []*machine
	made     int
}

func (c *controller) add() *machine {
	c.made++
	m := &machine{name: fmt.Sprintf("%s-%d", c.name, c.made)}
	c.machines = append(c.machines, m)
	return m
}

func (c *controller) vm(ctx context.Context, vmid int) (*proxmox.VirtualMachine, error) {
	n := c.client.NodeRef(node)
	if err := n.Status(ctx); err != nil {
		return nil, err
	}
	return n.VirtualMachine(ctx, vmid)
}

func (c *controller) free(ctx context.Context, vmid int) (bool, error) {
	cluster, err := c.client.Cluster(ctx)
	if err != nil {
		return false, err
	}
	return cluster.CheckID(ctx, vmid)
}

// pickID returns 0 without a range, which makes the library ask nextid.
func (c *controller) pickID(ctx context.Context) (int, error) {
	for id := c.from; id != 0; id++ {
		if id > c.to {
			return 0, errExhausted
		}
		if slices.ContainsFunc(c.machines, func(m *machine) bool { return m.vmid == id }) {
			continue
		}
		if free, err := c.free(ctx, id); free || err != nil {
			return id, err
		}
	}
	return 0, nil
}

func (c *controller) clone(ctx context.Context, m *machine) error {
	id, err := c.pickID(ctx)
	if err != nil {
		return err
	}
	template, err := c.vm(ctx, rig.Template)
	if err != nil {
		return err
	}
	id, task, err := template.Clone(ctx, &proxmox.VirtualMachineCloneOptions{NewID: id, Name: m.name, Full: true, Pool: c.pool})
	if err != nil {
		return err
	}
	m.vmid, m.task = id, task.UPID
	return nil
}

// reconcile takes a machine as far as it can go without waiting for a task.
func (c *controller) reconcile(ctx context.Context, m *machine) (ready bool, err error) {
	if m.task != "" {
		task := proxmox.NewTask(m.task, c.client)
		if err := task.Ping(ctx); err != nil || task.IsRunning {
			return false, err
		}
		// A start is the only task that the provider tries again, which it does a minute later.
		if task.IsFailed && task.Type != "qmstart" {
			return false, fmt.Errorf("%w: %s", errWedged, task.ExitStatus)
		}
		m.task = ""
	}
	if m.vmid == 0 {
		err := c.clone(ctx, m)
		m.lostStep = m.lostStep || err != nil
		return false, err
	}
	vm, err := c.vm(ctx, m.vmid)
	if err != nil {
		return false, err
	}
	if vm.Name != m.name {
		return false, fmt.Errorf("VM %d is named %q", m.vmid, vm.Name)
	}
	if m.lostStep {
		m.step = max(m.step, len(steps)-1)
	}
	for m.step < len(steps) {
		if err := steps[m.step](ctx, m, vm); err != nil || m.task != "" {
			return false, err
		}
	}
	return true, nil
}

// converge reconciles until the provider would call every machine ready, which may not be true.
func (c *controller) converge(ctx context.Context) error {
	for {
		allReady := true
		var causes error
		for _, m := range c.machines {
			ready, err := c.reconcile(ctx, m)
			if errors.Is(err, errWedged) {
				return fmt.Errorf("%s: %w", m.name, err)
			}
			allReady, causes = allReady && ready, errors.Join(causes, err)
		}
		if allReady {
			return nil
		}
		if err := rig.NextPoll(ctx); err != nil {
			return errors.Join(err, causes)
		}
	}
}

// deleteOnce acts on the remembered ID, with no check of the name. It waits for neither the stop nor the destroy.
func (c *controller) deleteOnce(ctx context.Context, m *machine) (gone bool, err error) {
	if free, err := c.free(ctx, m.vmid); free || err != nil {
		return free, err
	}
	vm, err := c.vm(ctx, m.vmid)
	if err == nil && vm.IsRunning() {
		_, err = vm.Stop(ctx)
	}
	if err == nil {
		_, err = vm.Delete(ctx, nil)
	}
	return err != nil && strings.Contains(err.Error(), "does not exist"), err
}

func (c *controller) remove(ctx context.Context, m *machine) error {
	for {
		gone, cause := c.deleteOnce(ctx, m)
		if gone {
			c.machines = slices.DeleteFunc(c.machines, func(other *machine) bool { return other == m })
			return nil
		}
		if err := rig.NextPoll(ctx); err != nil {
			return errors.Join(err, cause)
		}
	}
}

// roll replaces the oldest machine n times, making the new one first.
func (c *controller) roll(ctx context.Context, n int) error {
	for range n {
		c.add()
		if err := c.converge(ctx); err != nil {
			return err
		}
		if err := c.remove(ctx, c.machines[0]); err != nil {
			return err
		}
	}
	return nil
}
