// Package faults tests that pvegate keeps its promises while replicas, Redis and
// Proxmox fail. docs/reliability.md states what these tests show.
package faults
