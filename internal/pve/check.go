package pve

import (
	"context"
	"encoding/json"
	"net/http"
)

// checkParam is a parameter that no call has.
const checkParam = "pvegate-only-checking"

// Check has Proxmox check a call's privileges and parameters, without running it.
//
// Proxmox has no dry run. But it refuses a parameter that it does not know, before any
// handler runs, and lists every other bad one in the same reply (JSONSchema.pm, check_object).
// So the call is sent with one such parameter. Check returns nil if Proxmox has no other
// complaint, and else its reply, without the part about that parameter.
func (c Client) Check(ctx context.Context, call Call, r Request) (*Reply, error) {
	r.Target = call.With(checkParam, "1").Target()
	reply, err := c.Do(ctx, r)
	var envelope Envelope[*string]
	if err != nil || reply.Status != http.StatusBadRequest || json.Unmarshal(reply.Body, &envelope) != nil || envelope.Errors[checkParam] == "" {
		return reply, err
	}
	delete(envelope.Errors, checkParam)
	if len(envelope.Errors) == 0 {
		return nil, nil
	}
	return envelope.Reply(reply.Status, reply.Reason), nil
}
