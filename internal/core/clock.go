package core

import (
	"time"

	"github.com/pvegate/pvegate/internal/core/record"
)

var stepped = record.Define[record.Flag]("clock-stepped")

// SteppedKey names the record that each Shift rewrites, which tells other replicas that the step has been dealt with.
var SteppedKey = stepped.Key("")

// Shift moves every stored time by d after the store's clock has jumped, so that leases, waits and holds keep their length.
func (tx *Tx) Shift(d time.Duration) {
	stepped.Put(tx.Batch, "", record.Flag{})
	tx.Batch.Shift(d)
}
