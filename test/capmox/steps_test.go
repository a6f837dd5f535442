package capmox

import (
	"context"
	"fmt"

	"github.com/luthermonson/go-proxmox"
)

const isoDevice = "ide0"

// steps follow the clone. Each moves the machine on once it is done, and may leave a task to wait for.
var steps = []func(context.Context, *machine, *proxmox.VirtualMachine) error{configure, resize, tag, injectISO, start, checkCloudInit, removeISO}

// advance moves on unless the call failed.
func (m *machine) advance(awaited *proxmox.Task, err error) error {
	if err != nil {
		return err
	}
	if m.step++; awaited != nil {
		m.task = awaited.UPID
	}
	return nil
}

func configure(ctx context.Context, m *machine, vm *proxmox.VirtualMachine) error {
	return m.advance(vm.Config(ctx, proxmox.VirtualMachineOption{Name: "cores", Value: 4}))
}

func resize(ctx context.Context, m *machine, vm *proxmox.VirtualMachine) error {
	_, err := vm.ResizeDisk(ctx, "scsi0", "20G") // Its task is never checked.
	return m.advance(nil, err)
}

func tag(ctx context.Context, m *machine, vm *proxmox.VirtualMachine) error {
	const address = "ip_net0_203.0.113.10"
	if vm.HasTag(address) {
		return m.advance(nil, nil)
	}
	return m.advance(vm.AddTag(ctx, address))
}

// injectISO allows the upload's task 5 s and the config's 2 s, as the library does.
func injectISO(ctx context.Context, m *machine, vm *proxmox.VirtualMachine) error {
	if err := vm.CloudInit(ctx, isoDevice, "#cloud-config", "instance-id: "+vm.Name, "", "version: 2"); err != nil {
		return fmt.Errorf("%w: %w", errWedged, err)
	}
	return m.advance(nil, nil)
}

// start stays the machine's step until the VM is seen to run.
func start(ctx context.Context, m *machine, vm *proxmox.VirtualMachine) error {
	if vm.IsRunning() {
		return m.advance(nil, nil)
	}
	task, err := vm.Start(ctx)
	if err != nil {
		m.lostStep = true
		return err
	}
	m.task = task.UPID
	return nil
}

func checkCloudInit(ctx context.Context, m *machine, vm *proxmox.VirtualMachine) error {
	if err := vm.WaitForAgent(ctx, 5); err != nil {
		return err
	}
	pid, err := vm.AgentExec(ctx, []string{"cloud-init", "status"}, "")
	if err == nil {
		_, err = vm.WaitForAgentExecExit(ctx, pid, 2)
	}
	return m.advance(nil, err)
}

// removeISO waits for neither of its config tasks.
func removeISO(ctx context.Context, m *machine, vm *proxmox.VirtualMachine) error {
	err := vm.UnmountCloudInitISO(ctx, isoDevice)
	if mark := proxmox.MakeTag(proxmox.TagCloudInit); err == nil && vm.HasTag(mark) {
		_, err = vm.RemoveTag(ctx, mark)
	}
	return m.advance(nil, err)
}
