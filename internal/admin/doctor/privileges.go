package doctor

import (
	"maps"
	"strings"

	"github.com/pvegate/pvegate/internal/journey"
	"github.com/pvegate/pvegate/internal/pve"
)

// privileges are a token's, by ACL path, as Proxmox lists them. A privilege's value is 1 if it propagates.
type privileges map[string]pve.Params

// has reports whether the token has a privilege on one guest or storage. Proxmox lists
// the path of one only if that has an ACL entry or a pool. The rest inherit from their parent.
func (p privileges) has(parent, name, privilege string) bool {
	if held, listed := p[parent+"/"+name]; listed {
		return held.Has(privilege)
	}
	return p[parent].Bool(privilege)
}

// forNewGuest returns a test of what a clone's steps may do. No ID or pool has been chosen
// for the new guest, so a privilege counts if the token has it in some place where it may make one.
func (p privileges) forNewGuest() func(journey.Privilege) bool {
	onGuest := pve.Params{}
	for path, held := range p {
		ofGuests := strings.HasPrefix(path, "/vms/") || strings.HasPrefix(path, "/pool")
		if path == "/vms" || (ofGuests && held.Has("VM.Allocate")) {
			maps.Copy(onGuest, held)
		}
	}
	return func(needed journey.Privilege) bool {
		if needed.Storage != "" {
			return p.has("/storage", needed.Storage, needed.Name)
		}
		return onGuest.Has(needed.Name)
	}
}
