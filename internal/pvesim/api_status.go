package pvesim

import (
	"cmp"
	"strconv"
	"strings"
	"time"
)

// report is what is known of a guest's state at one moment.
type report struct {
	conf    conf
	started time.Time
}

func (g *guest) report() report { return report{g.conf, g.started} }

func (c conf) number(key string, fallback int64) int64 {
	if n, err := strconv.ParseInt(strings.TrimPrefix(c[key], "current="), 10, 64); err == nil {
		return n
	}
	return fallback
}

// usage fills in the fields that guest lists and status replies share.
func (g *guest) usage(from report, cpusKey string) object {
	c := from.conf
	var disk int64
	for _, key := range []string{"rootfs", "scsi0", "virtio0", "sata0", "ide0"} {
		if disk == 0 && c[key] != "" {
			disk, _ = parseSize(parseDrive(c[key]).get("size"), 1)
		}
	}
	out := object{
		"vmid": g.id, "name": cmp.Or(c[g.nameKey], g.noun+" "+strconv.Itoa(g.id)), "status": "stopped",
		cpusKey: c.number("cores", 1) * c.number("sockets", 1), "maxmem": c.number("memory", 512) << 20, "maxdisk": disk,
		"cpu": 0, "mem": 0, "memhost": 0, "disk": 0, "netin": 0, "netout": 0, "uptime": 0,
	}
	if !from.started.IsZero() {
		out["status"], out["uptime"] = "running", int(time.Since(from.started).Seconds())
		out["diskread"], out["diskwrite"] = 0, 0
	}
	if c.template() {
		out["template"] = 1
	}
	return out
}

// label adds the fields that come straight from the config, and so never lag.
func (g *guest) label(out object) object {
	for _, key := range []string{"lock", "tags"} {
		if value := g.conf[key]; value != "" {
			out[key] = value
		}
	}
	return out
}

func (g *guest) status() object {
	out := g.label(g.usage(g.report(), "cpus"))
	if g.kind == lxc {
		out["type"] = "lxc"
	}
	if g.running() {
		out["pid"] = 10000 + g.id%10000
	}
	return out
}

func (k *kind) list(r *request) (any, error) {
	out := []object{}
	for _, g := range r.sortedGuests() {
		if r.local(k, g.id) != nil && r.may(vmPath(g.id), "VM.Audit") {
			out = append(out, g.status())
		}
	}
	return out, nil
}

func (k *kind) currentStatus(r *request) (any, error) {
	g, err := r.load(k, r.VMID)
	if err != nil {
		return nil, err
	}
	out := g.status()
	out["ha"] = r.haStatus(g)
	if k == qemu {
		if out["qmpstatus"] = out["status"]; g.paused {
			out["qmpstatus"] = "paused"
		}
		if g.running() {
			out["running-machine"], out["running-qemu"] = "pc", "10.1.2"
		}
		if g.agentEnabled() {
			out["agent"] = 1
		}
	}
	return out, nil
}

func (g *guest) agentEnabled() bool {
	p := props(strings.Split(g.conf["agent"], ","))
	return p[0] == "1" || p.get("enabled") == "1"
}
