package core

import (
	"maps"
	"time"

	"github.com/pvegate/pvegate/internal/core/record"
)

// RollKey names the record in which replicas answer a roll call. There is no heartbeat, so that an idle store
// gets no writes. A replica that needs to know who is alive calls the roll.
var RollKey = roll.Key("")

var roll = record.Define[map[string]Presence]("roll")

// Presence is one replica's answer.
type Presence struct {
	Host string `json:"host"`
	// Rules has, by name, a keyed digest of each setting that all replicas should agree on.
	Rules map[string]string `json:"rules"`
	// Helps means that the replica would take over another's jobs: it reaches Proxmox, and is not stopping.
	Helps bool `json:"helps"`
	// Quorate means that it reaches a node that has quorum.
	Quorate bool `json:"quorate,omitempty"`
}

// Roll returns the answers to the last roll call by replica, and when the latest came. Some
// may be from replicas that have died since.
func (v View) Roll() (map[string]Presence, time.Time) {
	return roll.Value(v.Records(), ""), roll.Record(v.Records(), "").Written
}

// CallRoll erases all answers, so that every live replica gives its own again.
func (tx *Tx) CallRoll() { roll.Put(tx.Batch, "", map[string]Presence{}) }

// AnswerRoll adds this replica's answer.
func (tx *Tx) AnswerRoll(p Presence) {
	answers := map[string]Presence{}
	maps.Copy(answers, roll.Value(tx.Records(), ""))
	answers[tx.Replica] = p
	roll.Put(tx.Batch, "", answers)
}

// HasPeer reports whether another replica could take over this one's jobs, and has said so since the last roll call.
func (v View) HasPeer(replica string) bool {
	for other, p := range roll.Value(v.Records(), "") {
		if other != replica && p.Helps {
			return true
		}
	}
	return false
}
