package findings

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/pvegate/pvegate/internal/observe"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pve"
)

const (
	noAgentOption = "No QEMU guest agent configured"
	skipBoth      = " To make capmox go on without an agent, as is usual with Talos, set checks.skipQemuGuestAgent and " +
		"checks.skipCloudInitStatus to true in the machine's spec."
)

var (
	agentSilent = regexp.MustCompile(`^` + noAgentOption + `|^QEMU guest agent is not running|command 'guest-(ping|sync[\w-]*)' failed`)
	// plainSetting means nothing to a shell.
	plainSetting = regexp.MustCompile(`^[\w-]+=\w+$`)
	agentEnabled = regexp.MustCompile(`(?i)(^|,)(enabled=)?(1|on|yes|true)(,|$)`)
)

func (w *Watcher) observeAgent(o *observe.Answer, g pve.Guest, command string) {
	exec := command == "exec" && o.Request.Method == http.MethodPost
	switch {
	case o.Status == http.StatusOK && exec, pve.SaysMissing(o.Reason), o.Reason == fmt.Sprintf("VM %d is not running", g.VMID):
		w.over(g.VMID, finding.AgentSilent, finding.ExecFailing)
	case o.Status == http.StatusOK:
		w.over(g.VMID, finding.AgentSilent)
	case agentSilent.MatchString(o.Reason):
		w.failed(finding.AgentSilent, g, o, examineSilence)
	case exec && o.Status <= http.StatusInternalServerError && !strings.HasPrefix(o.Reason, "pvegate: "):
		w.failed(finding.ExecFailing, g, o, examineExec)
	}
}

// runningConfig leaves out changes that wait for a restart. It is nil if the caller may not read it.
func runningConfig(ctx context.Context, t *trouble) pve.Params {
	config, _ := pve.Get[pve.Params](ctx, t.proxmox, url.Values{"current": {"1"}}, "nodes", t.guest.Node, pve.QEMU, strconv.Itoa(t.VMID), "config")
	return config
}

// examineSilence reads the config, because Proxmox also says "not running" of an agent that is switched off.
func examineSilence(ctx context.Context, t *trouble) bool {
	const install = "Install and start qemu-guest-agent in the guest and in its image. If it is there, see on the console whether the guest has booted."
	config := runningConfig(ctx, t)
	enable := enableAgent(t.guest, config["agent"])
	vm := label(t.VMID, config.GuestName())
	t.Cause = fmt.Sprintf("%s has waited for it since %s, and Proxmox answers %s.", t.Caller, stamp(t.since), finding.Quoted(t.reason))
	switch {
	case strings.HasPrefix(t.reason, noAgentOption), config != nil && !agentEnabled.MatchString(config["agent"]):
		t.Title = "The guest agent of VM " + vm + " is not enabled in the VM"
		t.Cause += " The VM's agent option is off, so no agent can answer."
		t.Cure = enable
	case config != nil:
		t.Title = "The guest agent of VM " + vm + " is not running in the guest"
		t.Cause += " The VM's agent option is on, but nothing inside answers."
		t.Cure = install
	default:
		t.Title = "The guest agent of VM " + vm + " does not answer"
		t.Cause += " This caller cannot read the VM's config, so it is not known whether the agent option is on."
		t.Cure = "If it is off: " + enable + " If it is on: " + install
	}
	t.Cure += skipBoth
	return true
}

// enableAgent keeps the option's other parts, since qm replaces it whole. It works only on the VM's own node.
func enableAgent(g pve.Guest, option string) string {
	value := "1"
	for part := range strings.SplitSeq(option, ",") {
		if plainSetting.MatchString(part) && !strings.HasPrefix(part, "enabled=") {
			value += "," + part
		}
	}
	node := "the VM's node"
	if pve.ValidNode(g.Node) && g.Node != "localhost" {
		node = "node " + g.Node
	}
	return fmt.Sprintf("On %s, run `qm set %d --agent %s`. Do the like for its template, then stop and start the VM.", node, g.VMID, value)
}

func examineExec(ctx context.Context, t *trouble) bool {
	t.Title = "The guest agent of VM " + label(t.VMID, runningConfig(ctx, t).GuestName()) + " cannot run commands"
	t.Cause = fmt.Sprintf("Each agent/exec of %s has failed since %s. The real error is %s. "+
		`capmox shows only "no pid returned from agent exec command".`, t.Caller, stamp(t.since), finding.Quoted(t.reason))
	t.Cure = "Install the program in the guest (capmox runs cloud-init status), and let its agent run guest-exec."
	if t.status == http.StatusForbidden {
		t.Cure = "Grant the caller the privilege that the error names."
	}
	t.Cure += " To make capmox skip this check, as is usual with Talos, set checks.skipCloudInitStatus to true in the machine's spec; " +
		"checks.skipQemuGuestAgent skips its wait for the agent too."
	return true
}
