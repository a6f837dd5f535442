package pvesim

import (
	"fmt"
	"regexp"
	"strings"
)

var macPattern = regexp.MustCompile(`([0-9A-Fa-f]{2}:){5}[0-9A-Fa-f]{2}`)

// withAgent gives a handler a VM whose agent answers. Proxmox only looks whether
// the agent option is there: with "agent: 0" it finds that nothing is running.
func withAgent(run func(*request, *guest) (any, error)) handler {
	return func(r *request) (any, error) {
		g, err := r.load(qemu, r.VMID)
		switch {
		case err != nil:
			return nil, err
		case g.conf["agent"] == "":
			return nil, die("No QEMU guest agent configured")
		case !g.running():
			return nil, die("VM %d is not running", g.id)
		case !g.agentEnabled() || g.agent == AgentNotRunning || g.paused:
			return nil, die("QEMU guest agent is not running")
		}
		return run(r, g)
	}
}

func agentPing(*request, *guest) (any, error) { return object{"result": object{}}, nil }

func agentOSInfo(*request, *guest) (any, error) {
	return object{"result": object{
		"id": "debian", "name": "Debian GNU/Linux", "pretty-name": "Debian GNU/Linux 13", "version": "13", "version-id": "13",
		"kernel-release": "6.12.0", "kernel-version": "#1 SMP", "machine": "x86_64",
	}}, nil
}

func agentInterfaces(_ *request, g *guest) (any, error) {
	device := func(name, mac, ip string) object {
		return object{
			"name": name, "hardware-address": mac,
			"ip-addresses": []object{{"ip-address": ip, "ip-address-type": "ipv4", "prefix": 24}},
		}
	}
	out := []object{device("lo", "00:00:00:00:00:00", "127.0.0.1")}
	if mac := macPattern.FindString(g.conf["net0"]); mac != "" {
		// Clients wait for an address that is not loopback. This range is for documentation, and routes nowhere.
		out = append(out, device("eth0", strings.ToLower(mac), fmt.Sprint("192.0.2.", 1+g.id%254)))
	}
	return object{"result": out}, nil
}

func agentExec(_ *request, g *guest) (any, error) {
	if g.agent == AgentExecFailing {
		return nil, die("Agent error: Guest agent command failed, error was 'Failed to execute child process (No such file or directory)'")
	}
	g.execs++
	return object{"pid": g.execs}, nil
}

// agentExecStatus reports every program as a cloud-init that has finished.
func agentExecStatus(r *request, g *guest) (any, error) {
	if pid := r.number("pid", 0); pid < 1 || pid > g.execs {
		return nil, die("Agent error: PID %d does not exist", pid)
	}
	return object{"exited": 1, "exitcode": 0, "out-data": "status: done\n"}, nil
}
