package pvesim

import (
	"cmp"
	"fmt"
	"maps"
)

// restoreDisks allocates every disk and then fills them all. A VM that is overwritten
// loses its own disks first, and a container once it has the new ones.
func (c *creation) restoreDisks(p *proc, made *[]*Volume) (conf, error) {
	_, archive, err := p.volume(c.archive)
	if err != nil {
		return nil, err
	}
	if archive.backup == nil {
		return nil, die("ERROR: couldn't determine archive info from '%s'", c.archive)
	}
	g, next := c.guest, maps.Clone(archive.backup)
	if g.kind == qemu {
		p.logf("restore vma archive: %s", c.archive)
		p.freeOverwritten(g)
	} else {
		p.logf("recovering backed-up configuration from '%s'", c.archive)
	}
	var filled []*store
	var mapped []string
	for _, key := range next.disks(false) {
		d := parseDrive(next[key])
		storage := cmp.Or(storageOf(parseDrive(c.set[key]).volid()), c.Params["storage"], storageOf(d.volid()))
		st, err := p.store(p.host.name, storage)
		if err := cmp.Or(err, p.require("/storage/"+storage, "Datastore.AllocateSpace")); err != nil {
			return nil, err
		}
		want := disk{owner: g.id, content: g.content}
		if want.size, _ = parseSize(d.get("size"), 1); d.cloudInit() {
			want.name, want.size = cloudInitName(g.id), cloudInitSize
		}
		v, err := p.allocate(st, want)
		if err != nil {
			return nil, err
		}
		if g.kind == qemu {
			p.logf("new volume ID is '%s'", v.ID)
		}
		if !d.cloudInit() {
			filled, mapped = append(filled, st), append(mapped, fmt.Sprintf("map 'drive-%s' to '%s' (write zeros = 0)", key, st.file(v)))
		}
		*made, next[key] = append(*made, v), d.at(v)
	}
	if g.kind == qemu {
		for _, line := range mapped {
			p.logf("%s", line)
		}
	} else {
		p.freeOverwritten(g)
		p.logf("restoring '%s' now..", c.archive)
		p.logf("extracting archive '%s'", c.archive)
	}
	for _, st := range filled {
		if err := p.fill(st); err != nil {
			return nil, err
		}
	}
	maps.DeleteFunc(next, func(key, _ string) bool { return key == "lock" || family(key) == "unused#" })
	for key, value := range next {
		if family(key) == "net#" && c.on("unique") {
			next[key] = g.withMAC(value, true)
		}
	}
	return next, nil
}

func (p *proc) freeOverwritten(g *guest) {
	for _, key := range g.conf.disks(false) {
		if d := parseDrive(g.conf[key]); p.owns(g, d) {
			if err := p.free(d.volid()); err != nil {
				p.logf("%v", err)
			}
		}
	}
}
