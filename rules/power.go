package rules

import "github.com/pvegate/pvegate/internal/engine"

// stopGuest passes a stop through unless the guest is not the caller's to stop.
func stopGuest(c *engine.Call) engine.Result {
	_ = c.Engine.Ledger.Fresh(c.Ctx) // The guard may be another replica's work.
	refusal := guarded(c)
	if refusal == nil {
		return engine.Pass
	}
	if err := c.Verify(); err != nil {
		return engine.Fail(err)
	}
	return engine.Fail(refusal)
}
