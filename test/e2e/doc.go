// Package e2e tests pvegate as its clients see it: real HTTP clients, real
// replicas and stores, and the simulator in Proxmox's place.
package e2e
