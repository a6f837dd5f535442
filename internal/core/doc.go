// Package core makes pvegate's decisions: who gets an ID, which job may start,
// and what a job does next. It does no I/O, reads no clock, and knows neither
// the kinds of call nor the clients; package rules describes those to it.
//
// A View answers questions about the records, and a Tx changes them. Start with
// job.go and lock.go, then follow a job through admit.go, schedule.go and outcome.go.
package core
