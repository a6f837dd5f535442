package rules

import (
	"time"

	"github.com/pvegate/pvegate/internal/core/limits"
)

// clients is all that pvegate knows of the programs that call it. core.Client explains each field.
var clients = []limits.Client{
	// The web UI is known by the format that it asks for, and gives up after 30 s.
	{
		Name: "web-ui", Person: true,
		AnswerAfter: 3 * time.Second, TurnWait: 15 * time.Second, StoreWait: 10 * time.Second, ProxmoxWait: 10 * time.Second,
	},
	// Terraform's providers and Packer set no timeout, and time a task from its reply.
	{
		Name: "go", Agent: "Go-http-client", UsesReply: true,
		TurnWait: 20 * time.Second, StoreWait: 30 * time.Second,
	},
	{
		Name: "karpenter", Agent: "Karpenter", TrustsOddStatus: true, DeletesAfterError: true, DeletesLate: true,
		TurnWait: 20 * time.Second, StoreWait: 30 * time.Second,
	},
	{
		Name: "k8s-proxmox", Agent: "k8s-proxmox/", DeletesLate: true, PollsTaskList: true, PicksFromList: true, Adopts: true,
		TurnWait: 20 * time.Second, StoreWait: 30 * time.Second,
	},
	// capmox has one worker, and any error leaves it with an unconfigured machine.
	{
		Name: "go-proxmox", Agent: "go-proxmox", TrustsOddStatus: true, DeletesLate: true, SkipsSetupAfterError: true,
		FailureIsFinal: true, HurriesISOs: true,
		AnswerAfter: 900 * time.Millisecond, TurnWait: 20 * time.Second, ProxmoxWait: 5 * time.Minute,
	},
	// The Kubernetes CSI plugin is built on the same library, but works on many volumes at once.
	{
		Name: "csi", Agent: "ProxmoxCSIPlugin", TrustsOddStatus: true,
		TurnWait: 20 * time.Second, StoreWait: 30 * time.Second,
	},
	// Ansible shares its User-Agent with most scripts in Python, so it has no name of its own. It gives up after 5 s.
	{
		Name: "other", Agent: "python-requests", RerunsPlays: true,
		AnswerAfter: 3 * time.Second, TurnWait: 2 * time.Second, StoreWait: 3 * time.Second,
	},
	// Any other may be as impatient.
	{
		Name:        "other",
		AnswerAfter: 3 * time.Second, TurnWait: 2 * time.Second, StoreWait: 3 * time.Second,
	},
}
