package rules

import (
	"errors"
	"net/http"
	"regexp"
	"time"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pause"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/upstream"
)

// These calls are about no guest, but about settings that a whole node or cluster shares.

// reloadNetwork takes turns on its node, because Proxmox lets two reloads overlap, and both may then fail.
// A reload applies every change that was made before it, so those that wait together need only one.
var reloadNetwork = &kind{plan: func(p *plan) {
	p.need(grant{"/nodes/" + p.Guest.Node, "Sys.Modify"})
	p.TaskAbout, p.Asked.Touch = "networking", job.Touch{Changes: job.Content, Minds: job.Content, Needs: job.Nothing}
	p.Step.Take(job.FileLock(job.Lane{Node: p.Guest.Node}, "/etc/network/interfaces"), job.Exclusive)
	p.Joins = true
}, forms: forms{}, Kind: engine.Kind{Tasks: map[string]string{"network-reload": "srvreload"}, Judge: judgeWrite}}

// unqueued is a call that passes through at once. It is in the table only to be repeated.
var unqueued = &kind{plan: (*plan).passThrough, Kind: engine.Kind{Tasks: map[string]string{"access": "", "sdn-lock": ""}}}

const usersTimeout = `cfs-lock 'file-user_cfg' error: got lock request timeout$`

// Proxmox gives each of these refusals before it has changed anything.
var (
	usersLocked = regexp.MustCompile(`^[\w ]+: ` + usersTimeout)
	sdnLocked   = regexp.MustCompile(`^could not acquire lock for SDN config: (invalid lock token provided!|cfs-lock 'domain-sdn' error: got lock request timeout)`)
)

// repeatedOn makes a route send its call again for as long as Proxmox refuses it in these words, and its client can wait.
func repeatedOn(refusal *regexp.Regexp, route engine.Route) engine.Route {
	route.Review = func(c *engine.Call, status int, reason string) (reply *pve.Reply) {
		policy := c.Engine.Ledger.Policy()
		patience := policy.GuestWait
		if c.Client.AnswerAfter > 0 {
			patience = min(patience, c.Client.TurnWait)
		}
		for tries := 1; status == http.StatusInternalServerError && refusal.MatchString(reason); tries++ {
			c.Queued()
			if (tries >= policy.TasklessAttempts && time.Since(c.Arrived) > patience) || !pause.Sleep(c.Ctx, policy.Backoff/2) {
				break
			}
			again, err := c.Proxmox.Do(c.Ctx, c.Request())
			if errors.Is(err, upstream.ErrNotSent) {
				break
			} else if err != nil {
				return pve.Failure(http.StatusInternalServerError, "pvegate: "+engine.ErrReplyLost.Error())
			}
			reply, status, reason = again, again.Status, again.Reason
		}
		return reply
	}
	return route
}
