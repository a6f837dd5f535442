// Package core makes pvegate's decisions. It does no I/O and reads no clock. It knows neither
// the kinds of call nor the clients: package rules describes those to it.
//
// It joins four packages, of which the last three do not know each other:
//
//   - job has the records of a job, and their state machine.
//   - ids offers, reserves, claims and withholds VMIDs.
//   - locks has the lock table, and the order of turns.
//   - pace learns how many copies a storage can bear.
//
// A View answers questions about the records, and a Tx changes them. A job comes in
// through admit.go, is started by schedule.go, and goes on or ends in outcome.go.
package core
