package reads

import (
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// NextID puts the call to Proxmox first, which checks the parameters, and then improves on the answer.
func NextID(c *engine.Call) engine.Result {
	// Proxmox answers anyone. But who can make no guest must keep no ID from those who can.
	if creator, err := c.Engine.Access.MayCreate(c.Ctx, c.Proxmox); err != nil {
		return engine.Fail(err)
	} else if !creator {
		return engine.Pass
	}
	if err := c.AwaitStore(); err != nil {
		return engine.Fail(err)
	}
	asked := c.Engine.Ledger.Now()
	reply, err := c.Proxmox.Do(c.Ctx, c.Request())
	vmid, checking := pve.ParseVMID(c.Params["vmid"])
	switch {
	case err == nil && checking && reply.SaysTaken():
		c.Engine.SawGuest(c, vmid)
		return engine.Answer(reply, nil)
	case err != nil || !reply.OK():
		return engine.Answer(reply, err)
	case !checking:
		own, err := pve.Decode[json.Number](reply)
		if err != nil {
			return engine.Fail(err)
		}
		next, _ := pve.ParseVMID(own.Data.String())
		return offer(c, next)
	}
	switch verdict, err := c.Engine.CheckID(c, vmid, asked); {
	case err != nil:
		return engine.Fail(err)
	case verdict == ids.Taken:
		return engine.Answer(pve.IDTaken(vmid), nil)
	case verdict == ids.Substitute:
		return offer(c, 0)
	case verdict == ids.OverLimit:
		return engine.Fail(ids.ErrReservations)
	}
	return engine.Answer(reply, nil)
}

func offer(c *engine.Call, next int) engine.Result {
	vmid, err := c.Engine.NextID(c, next)
	return engine.Answer(pve.Success(strconv.Itoa(vmid)), err)
}

// DatacenterOptions learns the datacenter's range from a caller who is about to read it anyway.
func DatacenterOptions(c *engine.Call) engine.Result {
	if _, down := c.Engine.Ledger.Health(); down != nil {
		return engine.Pass
	}
	// It only serves other callers, so only a refusal of the credential counts: a second would take another 3 s.
	if err := c.ReadDatacenter(); pve.StatusOf(err) == http.StatusUnauthorized {
		return engine.Fail(err)
	}
	return engine.Pass
}
