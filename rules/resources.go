package rules

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

const (
	// nameLag outlasts one round of pvestatd, from which /cluster/resources has its names every 10 s.
	nameLag = 12 * time.Second
	// namesWithin bounds the time that one list spends on reading configs.
	namesWithin = time.Second
)

// resources names the guests that were made a moment ago, so that a client which looks
// for its guest by name finds it, and no earlier one. It adds no guest: Ansible would take
// one that is listed for made. Whoever is listed a guest may also read its name.
func resources(c *engine.Call) engine.Result {
	if c.Params.Has("type") && c.Params["type"] != "vm" {
		return engine.Pass
	}
	made := engine.ReadFresh(c, justMade)
	if len(made) == 0 {
		return engine.Pass
	}
	reply, err := c.Proxmox.Do(c.Ctx, c.Request())
	if err != nil || !reply.OK() {
		return engine.Answer(reply, err)
	}
	list, err := pve.Decode[[]json.RawMessage](reply)
	if err != nil {
		return engine.Pass
	}
	ctx, cancel := context.WithTimeout(c.Ctx, namesWithin)
	defer cancel()
	for i, raw := range list.Data {
		var listed listedGuest
		if json.Unmarshal(raw, &listed) != nil || made[listed.ID] == nil {
			continue
		}
		var fields map[string]json.RawMessage
		if name := listed.trueName(ctx, c, made[listed.ID]); name != "" && json.Unmarshal(raw, &fields) == nil {
			fields["name"] = asJSON(name)
			list.Data[i] = asJSON(fields)
		}
	}
	return engine.Answer(list.Reply(http.StatusOK, "OK"), nil)
}

// justMade returns the jobs whose guests may still be misnamed, by IDs such as "qemu/100".
func justMade(v core.View) map[string]*core.Job {
	made := map[string]*core.Job{}
	for j := range v.Jobs() {
		if j.State != core.Done || !j.Claims() || v.Now.Sub(j.Ended) > nameLag {
			continue
		}
		if h := v.OnID(j.VMID, core.Created); h != nil && h.Job == j.ID { // Or the ID has since moved on.
			made[fmt.Sprint(j.GuestType, "/", j.VMID)] = j
		}
	}
	return made
}

type listedGuest struct{ ID, Node, Name string }

// trueName is empty if the name is not known.
func (g listedGuest) trueName(ctx context.Context, c *engine.Call, j *core.Job) string {
	unnamed := g.Name == "" || g.Name == fmt.Sprint("VM ", j.VMID) || g.Name == fmt.Sprint("CT", j.VMID)
	if j.Name != "" && (unnamed || g.Name == j.Name) {
		return j.Name
	}
	// Only the config tells an earlier guest's name from a newer one, or has the name that Proxmox chose.
	config, _ := c.Proxmox.Config(ctx, pve.Guest{Node: g.Node, Type: j.GuestType, VMID: j.VMID}, "")
	return config.GuestName()
}
