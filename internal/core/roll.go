package core

import (
	"maps"
	"slices"
	"time"
)

// RollKey names the record in which the replicas on a shared store answer a roll call. They
// have no heartbeat, so that an idle store is left alone: whoever must know who is there asks.
const RollKey = "roll"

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
	r := v.get(RollKey)
	return r.Roll, r.Written
}

// CallRoll erases all answers, so that every live replica gives its own again.
func (tx *Tx) CallRoll() { tx.put(RollKey, Record{Roll: map[string]Presence{}}) }

// AnswerRoll adds this replica's answer.
func (tx *Tx) AnswerRoll(p Presence) {
	others, _ := tx.Roll()
	roll := map[string]Presence{}
	maps.Copy(roll, others)
	roll[tx.Replica] = p
	tx.put(RollKey, Record{Roll: roll})
}

// HasPeer reports whether another replica could take over this one's jobs, and has shown so since the last roll call.
// A replica of a release that knows no roll shows it by renewing its lease, which it has only while it has work.
func (v View) HasPeer(replica string) bool {
	roll, latest := v.Roll()
	for other, p := range roll {
		if other != replica && p.Helps {
			return true
		}
	}
	return slices.ContainsFunc(v.offRoll(replica), func(other string) bool { return v.get(leaseKey(other)).Written.After(latest) })
}

// MayHavePeer reports whether a roll call could find a peer.
func (v View) MayHavePeer(replica string) bool {
	return v.HasPeer(replica) || len(v.offRoll(replica)) > 0
}

// offRoll lists the other replicas that have a lease, and have not answered.
func (v View) offRoll(replica string) []string {
	roll, _ := v.Roll()
	return slices.DeleteFunc(slices.Collect(maps.Keys(v.state.jobsAt)), func(other string) bool {
		_, answered := roll[other]
		return answered || other == replica || v.LeaseEnd(other).IsZero()
	})
}
