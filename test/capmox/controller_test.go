// Package capmox puts pvegate through the calls that Cluster API's Proxmox
// provider makes, in its order and through its client library.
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

var (
	errWedged       = errors.New("a task failed, which wedges the machine")
	errUnconfigured = errors.New("an error before the clone leaves the machine unconfigured")
	errExhausted    = errors.New("no ID in the range is free, which is terminal")
)

// machine is what the provider remembers of one VM.
type machine struct {
	name  string
	vmid  int
	task  proxmox.UPID
	stage int
}

// controller has one worker, which visits its cluster's machines in turn.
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
		return fmt.Errorf("%w: %w", errUnconfigured, err)
	}
	m.vmid, m.task = id, task.UPID
	return nil
}

// stages follow the clone. Each may leave a task to wait for.
var stages = []func(context.Context, *proxmox.VirtualMachine) (*proxmox.Task, error){
	func(ctx context.Context, vm *proxmox.VirtualMachine) (*proxmox.Task, error) {
		return vm.Config(ctx, proxmox.VirtualMachineOption{Name: "cores", Value: 4})
	},
	func(ctx context.Context, vm *proxmox.VirtualMachine) (*proxmox.Task, error) {
		_, err := vm.ResizeDisk(ctx, "scsi0", "20G") // Its task is never checked.
		return nil, err
	},
	func(ctx context.Context, vm *proxmox.VirtualMachine) (*proxmox.Task, error) {
		return nil, vm.CloudInit(ctx, "ide0", "#cloud-config", "instance-id: "+vm.Name, "", "version: 2")
	},
	func(ctx context.Context, vm *proxmox.VirtualMachine) (*proxmox.Task, error) { return vm.Start(ctx) },
	func(ctx context.Context, vm *proxmox.VirtualMachine) (*proxmox.Task, error) {
		return nil, vm.WaitForAgent(ctx, 5)
	},
	func(ctx context.Context, vm *proxmox.VirtualMachine) (*proxmox.Task, error) {
		return vm.Config(ctx, proxmox.VirtualMachineOption{Name: "ide0", Value: "none,media=cdrom"})
	},
}

// reconcile takes one step towards a ready machine.
func (c *controller) reconcile(ctx context.Context, m *machine) (ready bool, err error) {
	if m.task != "" {
		task := proxmox.NewTask(m.task, c.client)
		if err := task.Ping(ctx); err != nil || task.IsRunning {
			return false, err
		}
		if task.IsFailed {
			return false, fmt.Errorf("%w: %s", errWedged, task.ExitStatus)
		}
		m.task = ""
	}
	if m.vmid == 0 {
		return false, c.clone(ctx, m)
	}
	vm, err := c.vm(ctx, m.vmid)
	if err != nil || m.stage == len(stages) {
		return err == nil, err
	}
	task, err := stages[m.stage](ctx, vm)
	if errors.Is(err, proxmox.ErrTimeout) { // The library's short waits; the provider comes back.
		return false, nil
	}
	if m.stage++; task != nil {
		m.task = task.UPID
	}
	return false, err
}

// converge reconciles until every machine is ready.
func (c *controller) converge(ctx context.Context) error {
	for {
		allReady := true
		for _, m := range c.machines {
			ready, err := c.reconcile(ctx, m)
			if err != nil {
				return fmt.Errorf("%s: %w", m.name, err)
			}
			allReady = allReady && ready
		}
		if err := rig.NextPoll(ctx); allReady || err != nil {
			return err
		}
	}
}

// deleteOnce acts on the remembered ID, with no check of the name. Any other
// error only makes the provider come back.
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
