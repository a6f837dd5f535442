// Package cluster tests what takes several nodes: a clone to any node, guests under HA, and calls on the wrong node.
// Where Proxmox alone fails, the same calls are made directly too, as the control.
package cluster
