package pve

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// Proxmox's own range for plain nextid, both ends included.
const (
	FirstID = 100
	LastID  = 999_999
)

// MaxID is the highest ID that a guest can have.
const MaxID = 999_999_999

// Verify returns nil if Proxmox accepts the credential, for writing if asked.
func (c Client) Verify(ctx context.Context, write bool) error {
	if !write || c.Credential.Ticket == "" {
		_, err := Get[json.RawMessage](ctx, c, nil, "version")
		return err
	}
	// Only a write has its CSRF token checked. This one has no handler, which
	// Proxmox finds out after the check.
	reply, err := c.Do(ctx, Request{Method: http.MethodPost, Target: apiPath("version")})
	if err != nil {
		return err
	}
	if reply.Status != http.StatusNotImplemented {
		return reply
	}
	return c.Verify(ctx, false)
}

// Privileges returns what the caller may do on an ACL path, as keys.
func (c Client) Privileges(ctx context.Context, path string) (Params, error) {
	paths, err := Get[map[string]Params](ctx, c, url.Values{"path": {path}}, "access", "permissions")
	for _, privileges := range paths { // One entry, under Proxmox's spelling of the path.
		return privileges, err
	}
	return nil, err
}

// GuestPrivileges returns what the caller may do to any guest or in any pool, as keys.
func (c Client) GuestPrivileges(ctx context.Context) (Params, error) {
	paths, err := Get[map[string]Params](ctx, c, nil, "access", "permissions")
	all := Params{}
	for path, privileges := range paths {
		if strings.HasPrefix(path, "/vms") || strings.HasPrefix(path, "/pool") {
			maps.Copy(all, privileges)
		}
	}
	return all, err
}

// NextID returns the lowest ID that no guest has.
func (c Client) NextID(ctx context.Context) (int, error) {
	id, err := Get[json.Number](ctx, c, nil, "cluster", "nextid")
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(id.String())
}

// Exists reports whether any guest in the cluster has the ID, visible or not.
func (c Client) Exists(ctx context.Context, vmid int) (bool, error) {
	_, err := Get[json.Number](ctx, c, url.Values{"vmid": {strconv.Itoa(vmid)}}, "cluster", "nextid")
	if reply, ok := errors.AsType[*Reply](err); ok && reply.SaysTaken() {
		return true, nil
	}
	return false, err
}

// VisibleIDs lists the guests that the caller may audit.
func (c Client) VisibleIDs(ctx context.Context) (ids []int, err error) {
	err = c.EachGuest(ctx, func(guest Entry) { ids = append(ids, guest.Int("vmid")) })
	return ids, err
}

// Locate returns the node that has a guest, or "" if the caller sees no guest of that ID and type.
func (c Client) Locate(ctx context.Context, g Guest) (node string, err error) {
	err = c.EachGuest(ctx, func(guest Entry) {
		if guest.Int("vmid") == g.VMID && guest.Text("type") == g.Type && ValidNode(guest.Text("node")) {
			node = guest.Text("node")
		}
	})
	return node, err
}

// EachGuest calls see with each guest in the cluster that the caller may audit.
func (c Client) EachGuest(ctx context.Context, see func(Entry)) error {
	list, err := c.OpenList(ctx, Request{Method: http.MethodGet, Target: apiPath("cluster", "resources") + "?type=vm"})
	if err != nil {
		return err
	}
	defer list.Close()
	for guest := range list.Entries() {
		see(guest)
	}
	return list.Err()
}

// IDRange returns the datacenter's range, both ends included. Proxmox leaves it out
// for a caller without Sys.Audit on /, who therefore gets the default.
func (c Client) IDRange(ctx context.Context) (from, to int, err error) {
	options, err := Get[struct {
		NextID Params `json:"next-id"`
	}](ctx, c, nil, "cluster", "options")
	if StatusOf(err) == http.StatusForbidden {
		err = nil
	}
	return options.NextID.Int("lower", FirstID), options.NextID.Int("upper", LastID+1) - 1, err
}
