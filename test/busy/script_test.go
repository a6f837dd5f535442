package busy

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/pvegate/pvegate/test/rig"
)

const (
	containerTemplate = 9001
	containerImage    = "local:vztmpl/debian.tar.zst"
)

// actor is who makes a step's call.
type actor string

const (
	self      actor = "client"
	neighbour actor = "neighbour" // goes the same way as the client
	outsider  actor = "outsider"  // always goes straight to Proxmox, and begins when all is quiet
)

type step struct {
	call
	by       actor
	vmid     int
	awaited  bool
	taskless bool
}

func (s step) String() string {
	text := fmt.Sprintf("%s: %s", s.by, s.call)
	if s.awaited {
		text += " (awaited)"
	}
	return text
}

// planned is a guest as it will be once the script's calls so far have taken effect.
type planned struct {
	id               int
	container        bool
	running          bool
	storage          string
	disks            int
	snapshots        []string
	stillToBeAwaited bool // the call that makes it
}

// writer makes scripts in which every call is valid once the calls before it have
// ended. Whether Proxmox accepts one sooner is what the direct run finds out.
type writer struct {
	*rand.Rand
	steps  []step
	guests []*planned
}

func writeScript(seed uint64, length int) []step {
	w := &writer{Rand: rand.New(rand.NewPCG(seed, 0))}
	for len(w.steps) < length {
		switch roll := w.IntN(10); {
		case roll < 2:
			w.background()
		case roll < 4 || len(w.guests) == 0:
			w.change(w.makeGuest())
		case roll < 8: // clients mostly go on with the guest that they made last
			w.change(w.guests[len(w.guests)-1])
		default:
			w.change(w.guests[w.IntN(len(w.guests))])
		}
	}
	return w.steps
}

// serial is a number that no other step has, for IDs, names and values.
func (w *writer) serial() int { return 500 + len(w.steps) }

func (w *writer) storage() string { return []string{"local-lvm", "local-lvm", "shared"}[w.IntN(3)] }

func (w *writer) add(g *planned, what call, taskless bool) {
	w.steps = append(w.steps, step{call: what, by: self, vmid: g.id, taskless: taskless})
	if w.IntN(4) == 0 {
		w.awaitLast()
	}
}

func (w *writer) awaitLast() {
	w.steps[len(w.steps)-1].awaited = true
	for _, g := range w.guests {
		g.stillToBeAwaited = false
	}
}

func (w *writer) background() {
	s := step{by: outsider, vmid: w.serial(), call: clone(w.serial(), "&storage="+w.storage())}
	switch roll := w.IntN(6); {
	case roll < 3:
		s.by = neighbour
	case roll == 3:
		s.call = post(fmt.Sprint("lxc/", containerTemplate, "/clone"), fmt.Sprint("full=1&newid=", s.vmid))
	case roll == 4 && len(w.guests) > 0:
		s.vmid = w.guests[w.IntN(len(w.guests))].id
		s.call = post("vzdump", fmt.Sprint("vmid=", s.vmid))
	}
	w.steps = append(w.steps, s)
}

func (w *writer) makeGuest() *planned {
	storage := w.storage()
	if w.IntN(2) == 0 { // so that the guest has to queue
		w.steps = append(w.steps, step{by: neighbour, vmid: w.serial(), call: clone(w.serial(), "&storage="+storage)})
	}
	g := &planned{id: w.serial(), container: w.IntN(3) == 0, storage: storage, stillToBeAwaited: true}
	w.guests = append(w.guests, g)
	source := vm(rig.Template)
	if g.container {
		source = fmt.Sprint("lxc/", containerTemplate)
	}
	switch roll := w.IntN(4); {
	case roll == 0 && g.container:
		w.add(g, post("lxc", fmt.Sprintf("vmid=%d&ostemplate=%s&rootfs=%s:1", g.id, containerImage, g.storage)), false)
	case roll == 0:
		w.add(g, post("qemu", fmt.Sprintf("vmid=%d&scsi0=%s:1", g.id, g.storage)), false)
	case roll == 1:
		g.storage = "local-lvm"
		w.add(g, post(source+"/clone", fmt.Sprint("newid=", g.id)), false)
	default:
		w.add(g, post(source+"/clone", fmt.Sprintf("newid=%d&full=1&storage=%s", g.id, g.storage)), false)
	}
	return g
}

// change adds one call on a guest, or none if the one that it draws does not suit the guest's state.
func (w *writer) change(g *planned) {
	path, disk, extra, move := vm(g.id), "scsi0", "scsi", "/move_disk?disk="
	if g.container {
		path, disk, extra, move = fmt.Sprint("lxc/", g.id), "rootfs", "mp", "/move_volume?volume="
	}
	configure := func(form string) {
		if g.container || w.IntN(2) == 0 {
			w.add(g, put(path+"/config", form), true)
		} else {
			w.add(g, post(path+"/config", form), false)
		}
	}
	switch roll := w.IntN(12); {
	case roll < 4:
		action := "start"
		if g.running {
			action = []string{"stop", "shutdown"}[w.IntN(2)]
		}
		g.running = !g.running
		w.add(g, post(path+"/status/"+action, ""), false)
	case roll < 6:
		configure(fmt.Sprint("memory=", w.serial()))
	case roll == 6:
		g.disks++
		configure(fmt.Sprintf("%s%d=%s:1", extra, g.disks, w.storage()))
	case roll == 7:
		w.add(g, put(path+"/resize", "size=%2B1G&disk="+disk), false)
	case roll == 8 && len(g.snapshots) > 0:
		w.add(g, remove(path+"/snapshot/"+g.snapshots[0]), false)
		g.snapshots = g.snapshots[1:]
	case roll < 10:
		g.snapshots = append(g.snapshots, fmt.Sprint("s", w.serial()))
		w.add(g, post(path+"/snapshot", "snapname="+g.snapshots[len(g.snapshots)-1]), false)
	case roll == 10 && len(g.snapshots) == 0 && (!g.container || !g.running):
		g.storage = map[string]string{"local-lvm": "shared", "shared": "local-lvm"}[g.storage]
		w.add(g, post(path+move+disk, "delete=1&storage="+g.storage), false)
	case roll == 11 && !g.running:
		if g.stillToBeAwaited { // or pvegate would rightly cancel the queued clone, whose task then fails
			w.awaitLast()
		}
		w.guests = slices.DeleteFunc(w.guests, func(other *planned) bool { return other == g })
		w.add(g, remove(path), false)
	}
}
