package conformance

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pvegate/pvegate/internal/pve"
)

// cluster is the settings, with what the test has found out before it writes anything.
type cluster struct {
	settings
	version string
	// node has the template, and storages has the type of each storage that its disks are on.
	node     string
	storages map[string]string
}

func (c cluster) String() string {
	var storages []string
	for _, name := range slices.Sorted(maps.Keys(c.storages)) {
		storages = append(storages, fmt.Sprintf("%s (%s)", name, c.storages[name]))
	}
	return fmt.Sprintf("Proxmox VE %s, template %d on %s, storage %s", c.version, c.template, c.node, strings.Join(storages, " and "))
}

// guest is an entry of /cluster/resources.
type guest struct {
	VMID       int
	Node, Type string
}

type storage struct {
	Storage, Type  string
	Active, Shared int
}

// volume is a disk, with the node on which it was listed.
type volume struct {
	Volid         string
	VMID          int
	node, storage string
}

// survey only reads. It returns an error if the test must not run on this cluster.
func survey(c client) (cluster, error) {
	version, err := read[struct{ Version string }](c, "version")
	if err != nil {
		return cluster{}, err
	}
	c.version = version.Version
	if c.cluster, err = c.findTemplate(); err != nil {
		return cluster{}, err
	}
	if c.otherNode == c.node {
		return cluster{}, fmt.Errorf("CONFORMANCE_OTHER_NODE must not be %s, which has the template", c.node)
	}
	if err := c.checkPrivileges(); err != nil {
		return cluster{}, err
	}
	return c.cluster, c.checkRangeIsEmpty()
}

func (c client) findTemplate() (cluster, error) {
	guests, err := c.guests()
	if err != nil {
		return cluster{}, err
	}
	if guests[c.template].Type != pve.QEMU {
		return cluster{}, fmt.Errorf("the token sees no VM %d", c.template)
	}
	c.node = guests[c.template].Node
	config, err := read[pve.Params](c, c.vm(c.template)+"/config")
	if err != nil {
		return cluster{}, err
	}
	if config["template"] != "1" {
		return cluster{}, fmt.Errorf("VM %d is not a template", c.template)
	}
	if config["protection"] == "1" {
		return cluster{}, fmt.Errorf("template %d is protected, so its clones could not be removed", c.template)
	}
	storages, err := c.diskStorages(c.node)
	if err != nil {
		return cluster{}, err
	}
	c.storages = map[string]string{}
	for key, value := range config {
		for _, s := range storages {
			if pve.IsDiskKey(key) && strings.HasPrefix(value, s.Storage+":") && !strings.HasPrefix(value, s.Storage+":iso/") {
				c.storages[s.Storage] = s.Type
			}
		}
	}
	if len(c.storages) == 0 {
		return cluster{}, fmt.Errorf("template %d has no disk on a storage that the token sees", c.template)
	}
	return c.cluster, nil
}

// checkPrivileges makes sure that the token could remove whatever it can make. With
// Datastore.Allocate it also sees every volume on a storage, whichever ID owns it.
func (c client) checkPrivileges() error {
	needs := map[string]string{"/vms": "VM.Allocate VM.Audit VM.Clone VM.Config.Options VM.PowerMgmt"}
	for name := range c.storages {
		needs["/storage/"+name] = "Datastore.Allocate Datastore.AllocateSpace"
	}
	for path, privileges := range needs {
		granted, err := read[map[string]map[string]int](c, "access/permissions?path="+path)
		if err != nil {
			return err
		}
		for privilege := range strings.FieldsSeq(privileges) {
			if _, ok := granted[path][privilege]; !ok {
				return fmt.Errorf("the token lacks %s on %s", privilege, path)
			}
		}
	}
	return nil
}

// checkRangeIsEmpty asks nextid about each ID, because that knows even the guests that the token cannot see.
func (c client) checkRangeIsEmpty() error {
	for id := c.ids.from; id <= c.ids.to; id++ {
		switch reply := c.get(fmt.Sprint("cluster/nextid?vmid=", id)); {
		case reply.SaysTaken():
			return fmt.Errorf("the range %s is not empty: guest %d exists", c.ids, id)
		case !reply.OK():
			return fmt.Errorf("asking whether %d is free: %w", id, reply)
		}
	}
	strays, err := c.strayVolumes()
	if len(strays) > 0 {
		return fmt.Errorf("the range %s is not empty: %s has the volume %s", c.ids, strays[0].node, strays[0].Volid)
	}
	return err
}

func (c client) guests() (map[int]guest, error) {
	list, err := read[[]guest](c, "cluster/resources?type=vm")
	guests := map[int]guest{}
	for _, g := range list {
		guests[g.VMID] = g
	}
	return guests, err
}

func (c client) diskStorages(node string) ([]storage, error) {
	storages, err := read[[]storage](c, "nodes/"+node+"/storage?content=images&enabled=1")
	return slices.DeleteFunc(storages, func(s storage) bool { return s.Active != 1 }), err
}

// strayVolumes lists the volumes whose owner is an ID in the range that has no guest, on the nodes that the test uses.
func (c client) strayVolumes() ([]volume, error) {
	guests, err := c.guests()
	if err != nil {
		return nil, err
	}
	var strays []volume
	for node := range strings.FieldsSeq(c.node + " " + c.otherNode) {
		storages, err := c.diskStorages(node)
		if err != nil {
			return nil, err
		}
		for _, s := range storages {
			volumes, err := read[[]volume](c, "nodes/"+node+"/storage/"+s.Storage+"/content?content=images")
			if err != nil {
				return nil, err
			}
			for _, v := range volumes {
				_, owned := guests[v.VMID]
				listed := slices.ContainsFunc(strays, func(other volume) bool { return s.Shared == 1 && other.Volid == v.Volid })
				if c.ids.has(v.VMID) && !owned && !listed {
					strays = append(strays, volume{v.Volid, v.VMID, node, s.Storage})
				}
			}
		}
	}
	return strays, nil
}
