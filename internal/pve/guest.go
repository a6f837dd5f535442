package pve

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// The two kinds of guest, as paths name them.
const (
	QEMU = "qemu"
	LXC  = "lxc"
)

// Guest locates a VM or a container.
type Guest struct {
	Node string
	Type string
	VMID int
}

// Config reads a guest's settings, or a snapshot's.
func (c Client) Config(ctx context.Context, g Guest, snapshot string) (Params, error) {
	var query url.Values
	if snapshot != "" {
		query = url.Values{"snapshot": {snapshot}}
	}
	return Get[Params](ctx, c, query, "nodes", g.Node, g.Type, strconv.Itoa(g.VMID), "config")
}

// Status is a guest's present state.
type Status struct {
	// Status is "running" or "stopped".
	Status string
	// Lock is the "lock" in its config.
	Lock string
	HA   Params
}

// Status reads a guest's present state.
func (c Client) Status(ctx context.Context, g Guest) (Status, error) {
	return Get[Status](ctx, c, nil, "nodes", g.Node, g.Type, strconv.Itoa(g.VMID), "status", "current")
}

// Locked is Proxmox's refusal of a write to a guest whose config has this "lock".
func (g Guest) Locked(word string) string {
	if g.Type == LXC {
		return "CT is locked (" + word + ")"
	}
	return "VM is locked (" + word + ")"
}

// Missing is Proxmox's answer about a guest that is not on the node.
func (g Guest) Missing() *Reply {
	dir := "qemu-server"
	if g.Type == LXC {
		dir = "lxc"
	}
	return Failure(http.StatusInternalServerError,
		fmt.Sprintf("Configuration file 'nodes/%s/%s/%d.conf' does not exist", g.Node, dir, g.VMID))
}

// SaysMissing reports whether an error text is the one that Missing makes, or its twin from calls that look for a process first.
func SaysMissing(text string) bool {
	return (strings.HasPrefix(text, "Configuration file ") && strings.Contains(text, "does not exist")) ||
		strings.HasPrefix(text, "unable to find configuration file for VM ")
}

// IsMissing reports whether err says that a guest is not there.
func IsMissing(err error) bool {
	reply, ok := errors.AsType[*Reply](err)
	return ok && SaysMissing(reply.Reason)
}

// GuestName reads the name of a VM or a container.
func (p Params) GuestName() string { return p["name"] + p["hostname"] }

// Identity tells a guest from a later one with its ID, by settings that are
// made at creation and seldom edited. A guest still being cloned has none.
func (p Params) Identity() string {
	marks := property(p["smbios1"], "uuid")
	if marks == "" { // A container, or a very old VM.
		marks = property(p["net0"], "hwaddr") + p.GuestName()
	}
	if marks == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(marks))
	return hex.EncodeToString(sum[:8])
}

func property(value, name string) string {
	for part := range strings.SplitSeq(value, ",") {
		if found, ok := strings.CutPrefix(part, name+"="); ok {
			return found
		}
	}
	return ""
}
