// Package conformance runs the same checks on a Proxmox cluster twice, directly and through a
// pvegate that it starts itself, and prints what it saw as a table. The direct column holds the
// facts about Proxmox that pvegate relies on, and the other column holds pvegate's promises.
//
// With no variables set it runs on the simulator, so the simulator and a real cluster answer to
// one test. docs/clients.md, under "Test your own cluster", describes the variables.
//
// Every request, pvegate's included, reaches the cluster through a guard, which refuses any write
// outside the range of IDs that the test was given.
package conformance
