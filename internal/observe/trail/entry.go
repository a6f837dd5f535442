package trail

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/observe"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pve/access"
)

// entryOf describes a write and its answer for the history.
func entryOf(a observe.Answer, reply *pve.Reply) job.Job {
	call := job.Job{ID: fmt.Sprintf("%012x", rand.Uint64()>>16), Asked: askedIn(a)}
	call.Asked.At, call.End.At = a.ArrivedAt(), a.Engine.Ledger.Now()
	identify(&call.Asked, a, reply)
	if task, started := reply.Task(); started {
		call.Reply.TaskID = task
	}
	switch {
	case call.Reply.HasTask(): // Its end is not known yet.
	case reply.OK(), reply.Status == http.StatusSwitchingProtocols:
		call.End.Exit = "OK"
	case a.Ctx.Err() != nil, pve.RelayFailed(reply.Status), strings.HasSuffix(reply.Reason, engine.ErrReplyLost.Error()):
		call.End.Outcome, call.End.Exit = job.OutcomeUnknown, errorOf(a, reply)
	default:
		call.End.Outcome, call.End.Exit = job.NotAdmitted, errorOf(a, reply)
		if reply.Status == http.StatusInternalServerError && !call.Asked.Unverified {
			judge(&call, reply.Reason, nil)
		}
	}
	return call
}

// ungoverned names the kinds of write that have no route, by the end of their paths. The rest are "other".
var ungoverned = map[string]*regexp.Regexp{
	"login":         regexp.MustCompile(`^/access/(ticket|openid/login)$`),
	"console":       regexp.MustCompile(`^/nodes/.*/(vncproxy|termproxy|spiceproxy|vncshell|spiceshell|vncwebsocket)$`),
	"agent-command": regexp.MustCompile(`^/nodes/[^/]+/qemu/\d+/agent(/[\w-]+)?$`),
}

func askedIn(a observe.Answer) job.Request {
	if a.Described != nil {
		return *a.Described
	}
	asked, path := a.AskedFor("other"), a.Target.Path
	if len(path) == 0 { // It is no call of the API.
		asked.Path = job.Clip(pve.Call{Path: strings.Split(strings.TrimPrefix(a.Request.URL.Path, "/"), "/")}.ShownPath())
	}
	for kind, pattern := range ungoverned {
		if pattern.MatchString(asked.Path) {
			asked.Kind = kind
		}
	}
	if len(path) > 1 && path[0] == "nodes" && pve.ValidNode(path[1]) {
		asked.Node = strings.Clone(path[1])
	}
	if len(path) > 3 && asked.Node != "" && (path[2] == pve.QEMU || path[2] == pve.LXC) {
		asked.VMID, _ = pve.ParseVMID(path[3])
	}
	asked.Method = job.Clip(asked.Method)
	return asked
}

// identify settles who has called. Until Proxmox has accepted a credential, its name is only a claim.
func identify(asked *job.Request, a observe.Answer, reply *pve.Reply) {
	session, _ := pve.Decode[struct{ Username string }](reply)
	// Proxmox checks the credential before it can give any of these.
	checked := a.Relayed && slices.Contains([]int{http.StatusOK, http.StatusForbidden, http.StatusInternalServerError}, reply.Status)
	switch {
	case asked.Kind == "login" && session.Data.Username != "":
		asked.Caller = session.Data.Username
	case access.AnswersAnyone(a.Method, a.Target.Path), !checked && !a.Verified && !a.Engine.Access.Familiar(a.Proxmox.Credential):
		asked.Caller, asked.Unverified = access.Loggable(asked.Caller), true
	}
}

// errorOf words a refusal. Proxmox's own words can repeat what was sent, so of a call that pvegate does not know, only the status is kept.
func errorOf(a observe.Answer, reply *pve.Reply) string {
	if a.Described != nil || !a.Relayed {
		return reply.Reason
	}
	return strings.TrimSpace(fmt.Sprint(reply.Status, " ", http.StatusText(reply.Status)))
}

// judge notes the troubles that a watched call's error, and its task's log, show.
func judge(call *job.Job, text string, log []string) {
	if !call.Asked.Watched {
		return
	}
	timeouts := slices.DeleteFunc(append([]string{text}, log...), func(line string) bool { return pve.StorageTimeout(line) == "" })
	if len(timeouts) > 0 {
		lane := job.Lane{Node: call.Asked.Node, Storage: pve.StorageTimeout(timeouts[0])}
		if pve.IsClusterLock(timeouts[0]) {
			lane.Node = ""
		}
		call.End.Troubles, call.Steps = call.End.Troubles|job.LockTimedOut, []job.Step{{Lanes: []job.Lane{lane}}}
	}
	if len(call.Orphans) > 0 {
		call.End.Troubles |= job.LeftADisk
	}
	switch word := pve.LockWord(text); {
	case call.Asked.Effect == job.Makes && (pve.IDInUse(text) || (call.Asked.VMID != 0 && pve.GuestTimeout(text) == call.Asked.VMID)):
		call.End.Outcome = job.IDTaken
	case call.Asked.Source != 0 && call.Asked.EndsOn() != call.Asked.Node && pve.WrongPlace.MatchString(text):
		call.End.Troubles |= job.CouldNotTravel
	case word != "" && pve.EndsByItself(word), pve.GuestTimeout(text) != 0, pve.MigrationTimeout(text):
		call.End.Troubles |= job.GuestWasBusy
	}
}
