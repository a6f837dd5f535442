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

// Room returns the bytes that are free on a storage.
func (c Client) Room(ctx context.Context, node, storage string) (int64, error) {
	status, err := Get[struct{ Avail int64 }](ctx, c, nil, "nodes", node, "storage", storage, "status")
	return status.Avail, err
}

// Volumes lists the IDs of the volumes that a guest's ID owns on a storage.
func (c Client) Volumes(ctx context.Context, node, storage string, vmid int) ([]string, error) {
	volumes, err := Get[[]struct{ VolID string }](ctx, c, url.Values{"vmid": {strconv.Itoa(vmid)}}, "nodes", node, "storage", storage, "content")
	ids := make([]string, len(volumes))
	for i, volume := range volumes {
		ids[i] = volume.VolID
	}
	return ids, err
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
func (c Client) VisibleIDs(ctx context.Context) ([]int, error) {
	list, err := c.OpenList(ctx, Request{Method: http.MethodGet, Target: apiPath("cluster", "resources") + "?type=vm"})
	if err != nil {
		return nil, err
	}
	defer list.Close()
	var ids []int
	for guest := range list.Entries() {
		ids = append(ids, guest.Int("vmid"))
	}
	return ids, list.Err()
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

// Storage is what decides a storage's lock.
type Storage struct {
	Type   string
	Shared bool
	// Files means that its volumes are files, and Chains that each of its snapshots is a volume.
	Files, Chains bool
}

// Storages lists those that the caller may see, by name.
func (c Client) Storages(ctx context.Context) (map[string]Storage, error) {
	listed, err := Get[[]Params](ctx, c, nil, "storage")
	storages := make(map[string]Storage, len(listed))
	for _, s := range listed {
		storages[s["storage"]] = Storage{Type: s["type"], Shared: s.Bool("shared"), Files: s.Has("path"), Chains: s.Bool("snapshot-as-volume-chain")}
	}
	return storages, err
}
