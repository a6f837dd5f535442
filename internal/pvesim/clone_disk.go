package pvesim

import (
	"cmp"
	"strconv"
	"strings"
)

// diskClone is the cloning of one VM disk, which imports and moves use too.
type diskClone struct {
	key             string
	from            drive
	owner           int
	storage, format string
	linked, mirror  bool
}

// cloneDisk adds the new volume to made as soon as it exists, so that a failure can free it.
func (p *proc) cloneDisk(job diskClone, made *[]*Volume) (*Volume, error) {
	if job.mirror && job.key == "tpmstate0" {
		return nil, die("cannot move TPM state while VM is running")
	}
	how := "full"
	if job.linked {
		how = "linked"
	}
	p.logf("create %s clone of drive %s(%s)", how, strings.TrimLeft(job.key+" ", " "), job.from.volid())
	st, source, err := p.volume(job.from.volid())
	if err != nil {
		return nil, err
	}
	d := disk{owner: job.owner, content: "images", size: source.Size, format: cmp.Or(job.format, source.Format)}
	if job.linked {
		d.base, d.format = source, "qcow2"
	} else if st, err = p.store(p.host.name, cmp.Or(job.storage, st.ID)); err != nil {
		return nil, err
	}
	if job.format != "" && !st.supports(job.format) {
		p.logf("format '%s' is not supported by the target storage '%s' - using 'raw' instead", job.format, st.ID)
	}
	if job.from.cloudInit() {
		d.name = cloudInitName(job.owner)
	}
	v, err := p.allocate(st, d)
	if err != nil {
		return nil, err
	}
	*made = append(*made, v)
	if job.linked {
		return v, nil
	}
	p.logNew("allocated target volume '%s'", v.ID)
	switch {
	case job.from.cloudInit():
		return v, nil
	case job.key == "efidisk0": // copied with dd, silently and in no time
		return v, nil
	case job.key == "tpmstate0":
		p.logInstantCopy(v.Size)
		return v, nil
	case job.mirror:
		return v, p.convert(st, v.Size, job.key)
	}
	return v, p.convert(st, v.Size, "")
}

func cloudInitName(owner int) string { return "vm-" + strconv.Itoa(owner) + "-cloudinit" }
