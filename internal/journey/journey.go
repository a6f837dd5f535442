// Package journey works out how a clone can reach a node to which Proxmox will not clone it in one call.
// It does no I/O. Package rules turns its answer into a job's steps, and the doctor shows it for each template.
//
// There are two ways. From shared storage, the guest is cloned straight to the node, and its disks are
// then moved to the storage that was named. Otherwise it is cloned beside its source, and then migrated.
package journey

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pvegate/pvegate/internal/pve"
)

// Clone is what the caller has asked for, and what it may see and do.
type Clone struct {
	// Source is the guest to copy, on the node where it is. Config has its settings.
	Source pve.Guest
	Config pve.Params
	// To is the node that the new guest is to end on.
	To string
	// Params are the call's own. Only storage, format, full and snapname matter.
	Params pve.Params
	// Storages are those that the caller can see.
	Storages map[string]pve.Storage
	// Allowed reports whether the caller has a privilege.
	Allowed func(Privilege) bool
}

// Privilege is one on a storage or, if none is named, on the new guest.
type Privilege struct{ Name, Storage string }

func (p Privilege) String() string {
	if p.Storage == "" {
		return p.Name + " on the new guest or its pool"
	}
	return p.Name + " on /storage/" + p.Storage
}

// Route is a way for a clone to reach its node.
type Route struct {
	// Linked, Storage and Format describe the clone. With no Storage, each disk lands on that of its original.
	Linked          bool
	Storage, Format string
	// Migrates means that the clone is made beside its source, and then migrated. Otherwise it is made on the target node.
	Migrates bool
	// TargetStorage is where the migration puts the disks, if that is not a storage of the same name.
	TargetStorage string
	// Moves come last. Each takes a disk to the storage that the caller named.
	Moves []Move
}

// Move names a disk's setting, and the format to convert it to, if any.
type Move struct{ Disk, Format string }

// Obstacle is why a clone cannot reach its node, and what a person can do about it.
type Obstacle struct{ Cause, Cure string }

// Find returns the best route that the caller's privileges cover, or else the obstacle. It returns
// no route if Proxmox may well do it in one call. An obstacle then says what to do should Proxmox refuse.
func Find(c Clone) (*Route, *Obstacle) {
	if c.To == c.Source.Node {
		return nil, nil
	}
	if c.TakesOneCall() {
		return nil, c.unseen(slices.Concat(c.origins(), c.Destinations()))
	}
	routes, obstacle := c.routes()
	for i, route := range routes {
		lacking := slices.DeleteFunc(c.needs(route), c.Allowed)
		if len(lacking) == 0 {
			return &route, nil
		}
		if i == 0 {
			obstacle = lacks(lacking)
		}
	}
	return nil, obstacle
}

// TakesOneCall reports whether Proxmox may accept the clone as it is (clone_vm in API2/Qemu.pm and API2/LXC.pm).
// A storage that the caller cannot see may be shared.
func (c Clone) TakesOneCall() bool {
	storages := c.Destinations()
	if c.Source.Type == pve.QEMU {
		storages = append(storages, c.origins()...)
	}
	return !slices.ContainsFunc(storages, func(name string) bool {
		s, seen := c.Storages[name]
		return seen && (!s.Shared || !s.On(c.Source.Node) || !s.On(c.To))
	})
}

// routes lists the ways that can work, the quickest first. If there is none, it says why.
func (c Clone) routes() ([]Route, *Obstacle) {
	if obstacle := cmp.Or(c.unseen(c.Destinations()), c.nowhereToLand()); obstacle != nil {
		return nil, obstacle
	}
	var routes []Route
	if c.Params["storage"] != "" && !slices.ContainsFunc(c.origins(), c.isLocal) && c.unseen(c.origins()) == nil {
		routes = append(routes, c.byMoving())
	}
	migrations, obstacle := c.byMigrating()
	return append(routes, migrations...), obstacle
}

func (c Clone) nowhereToLand() *Obstacle {
	for _, name := range c.Destinations() {
		if s := c.Storages[name]; !s.On(c.To) || !s.Holds(c.Source.Type) {
			return &Obstacle{
				Cause: fmt.Sprintf("Storage %s is not available on node %s for this kind of guest.", name, c.To),
				Cure:  "Ask for a full clone, and name a storage that this node has.",
			}
		}
	}
	return nil
}

// byMoving begins with a linked clone where it can, so that the data is copied only once.
func (c Clone) byMoving() Route {
	route := Route{Linked: c.Config.Bool("template") && !c.Params.Has("snapname")}
	for _, disk := range c.Disks() {
		containersImage := c.Source.Type == pve.LXC && c.Storages[disk.Storage].Files // That cannot be linked.
		route.Linked = route.Linked && (disk.IsCopiedWhole() || disk.IsBase()) && !containersImage
		if disk.Storage != c.Params["storage"] {
			route.Moves = append(route.Moves, Move{disk.Key, c.formatFor(disk)})
		}
	}
	return route
}

// formatFor returns the format that Proxmox would give a disk on the storage that was named.
func (c Clone) formatFor(disk pve.Disk) string {
	switch {
	case c.Source.Type == pve.LXC, disk.IsCopiedWhole():
		return ""
	case !c.Storages[c.Params["storage"]].TakesQcow2():
		return "raw"
	}
	return cmp.Or(c.Params["format"], disk.Format())
}

func (c Clone) byMigrating() ([]Route, *Obstacle) {
	if obstacle := c.tiedToItsNode(); obstacle != nil {
		return nil, obstacle
	}
	if c.Params["storage"] == "" {
		return c.toTheSameStorages()
	}
	final := c.Params["storage"]
	var routes []Route
	var tried []string
	for _, name := range slices.Concat([]string{final}, c.origins(), slices.Sorted(maps.Keys(c.Storages))) {
		via, seen := c.Storages[name]
		if seen && !slices.Contains(tried, name) && via.On(c.Source.Node) && via.Holds(c.Source.Type) && c.carries(name, final) {
			routes = append(routes, c.through(name))
		}
		tried = append(tried, name)
	}
	return routes, &Obstacle{
		Cause: fmt.Sprintf("Node %s has no storage, among those that the caller can see, from which Proxmox can migrate a disk to %s (%s). "+
			"ZFS migrates only to ZFS.", c.Source.Node, final, c.Storages[final].Type),
		Cure: fmt.Sprintf("Give the caller Datastore.AllocateSpace on such a storage of %s, or name another storage.", c.Source.Node),
	}
}

// through clones to a storage beside the source. Only raw disks can travel to or from a storage that takes no
// qcow2. If another format is wanted, the disks are converted when they have arrived.
func (c Clone) through(via string) Route {
	final := c.Params["storage"]
	route := Route{Storage: via, Format: c.Params["format"], Migrates: true}
	if via == final {
		return route
	}
	route.TargetStorage = final
	if c.Source.Type == pve.LXC || (c.Storages[via].HoldsImageFiles() && c.Storages[final].HoldsImageFiles()) {
		return route
	}
	route.Format = "raw"
	for _, disk := range c.Disks() {
		if format := c.formatFor(disk); format != "" && format != "raw" {
			route.Moves = append(route.Moves, Move{disk.Key, format})
		}
	}
	return route
}

func (c Clone) toTheSameStorages() ([]Route, *Obstacle) {
	route := Route{Linked: pve.IsLinkedClone(c.Params, c.Config), Format: c.Params["format"], Migrates: true}
	for _, disk := range c.Disks() {
		s := c.Storages[disk.Storage]
		if !c.carries(disk.Storage, disk.Storage) {
			return nil, &Obstacle{
				Cause: fmt.Sprintf("Proxmox cannot migrate a disk on %s (%s).", disk.Storage, s.Type),
				Cure:  "Ask for a full clone, and name another storage.",
			}
		}
		// A linked clone on LVM-thin arrives as a full copy. On any other local storage it needs its base.
		staysLinked := disk.IsCopiedWhole() || s.Shared || s.Type == "lvmthin"
		if !staysLinked && c.Params["full"] == "0" {
			return nil, &Obstacle{
				Cause: fmt.Sprintf("The call insists on a linked clone, and one on %s (%s) cannot leave the node of its template.", disk.Storage, s.Type),
				Cure:  "Ask for a full clone, or keep the template on shared storage.",
			}
		}
		route.Linked = route.Linked && staysLinked
	}
	return []Route{route}, nil
}

// exporting lists the types of local storage whose volumes Proxmox can send to another node.
var exporting = []string{"dir", "btrfs", "lvm", "lvmthin", "zfspool"}

// carries reports whether a migration takes a disk from one storage to the other. It leaves a shared storage's disks where they are.
func (c Clone) carries(from, to string) bool {
	a, b := c.Storages[from], c.Storages[to]
	if a.Shared {
		return from == to
	}
	if b.Shared { // Proxmox imports only to a shared storage of files, or to RBD.
		return slices.Contains(exporting, a.Type) && a.Type != "zfspool" && (b.Files || b.Type == "rbd")
	}
	return slices.Contains(exporting, a.Type) && slices.Contains(exporting, b.Type) && (a.Type == "zfspool") == (b.Type == "zfspool")
}

// tiedToItsNode finds what would make the migration abort (scan_local_volumes and check_local_resources).
func (c Clone) tiedToItsNode() *Obstacle {
	for _, key := range slices.Sorted(maps.Keys(c.Config)) {
		storage := c.Config.ImageStorage(key)
		if _, seen := c.Storages[storage]; storage != "" && !seen {
			return c.unseen([]string{storage})
		}
		if c.isLocal(storage) {
			return &Obstacle{
				Cause: fmt.Sprintf("Its drive %s has an ISO image on the local storage %s, and Proxmox does not migrate such a guest.", key, storage),
				Cure:  fmt.Sprintf("Eject the image with `qm set %d --%s none,media=cdrom`, or keep it on shared storage.", c.Source.VMID, key),
			}
		}
		if c.Config.IsHostDevice(key) {
			return &Obstacle{
				Cause: fmt.Sprintf("Its setting %s names a device of its own node, and Proxmox does not migrate such a guest.", key),
				Cure:  "Remove the device from the template, or name it through a resource mapping.",
			}
		}
	}
	return nil
}

// needs lists the privileges of every step. The undo reads the guest to be sure that it is the same one, and then destroys it.
func (c Clone) needs(r Route) []Privilege {
	needs := []Privilege{{Name: "VM.Audit"}, {Name: "VM.Allocate"}}
	if r.Migrates {
		needs = append(needs, Privilege{Name: "VM.Migrate"})
	}
	storages := c.FirstStorages(r)
	if r.TargetStorage != "" || len(r.Moves) > 0 {
		needs, storages = append(needs, Privilege{Name: "VM.Config.Disk"}), append(storages, c.Params["storage"])
	}
	if c.Config.Bool("protection") { // The new guest inherits that, and the undo must lift it.
		needs = append(needs, Privilege{Name: "VM.Config.Options"})
	}
	for _, name := range storages {
		needs = append(needs, Privilege{"Datastore.AllocateSpace", name})
	}
	return needs
}

func lacks(privileges []Privilege) *Obstacle {
	var names []string
	for _, p := range privileges {
		names = append(names, p.String())
	}
	return &Obstacle{
		Cause: "Proxmox cannot do it in one call, and the caller lacks privileges for the steps that pvegate would take.",
		Cure:  "Give the caller " + strings.Join(names, "; ") + ".",
	}
}

// unseen returns an obstacle if the caller cannot see one of these storages.
func (c Clone) unseen(storages []string) *Obstacle {
	for _, name := range storages {
		if _, seen := c.Storages[name]; !seen {
			return &Obstacle{
				Cause: fmt.Sprintf("The caller cannot see a storage %s, so pvegate cannot tell which way the clone could take.", name),
				Cure:  fmt.Sprintf("Check the name, and give the caller Datastore.Audit on /storage/%s.", name),
			}
		}
	}
	return nil
}

func (c Clone) isLocal(storage string) bool {
	s, seen := c.Storages[storage]
	return seen && !s.Shared
}
