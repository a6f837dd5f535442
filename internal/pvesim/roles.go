package pvesim

import "strings"

// privileges is a set, one bit for each name in privilegeNames.
type privileges uint64

var privilegeNames = strings.Fields(`
	Datastore.Allocate Datastore.AllocateSpace Datastore.AllocateTemplate Datastore.Audit Group.Allocate
	Mapping.Audit Mapping.Modify Mapping.Use Permissions.Modify Pool.Allocate Pool.Audit Realm.Allocate
	Realm.AllocateUser SDN.Allocate SDN.Audit SDN.Use Sys.AccessNetwork Sys.Audit Sys.Console Sys.Incoming
	Sys.Modify Sys.PowerMgmt Sys.Syslog User.Modify VM.Allocate VM.Audit VM.Backup VM.Clone VM.Config.CDROM
	VM.Config.CPU VM.Config.Cloudinit VM.Config.Disk VM.Config.HWType VM.Config.Memory VM.Config.Network
	VM.Config.Options VM.Console VM.GuestAgent.Audit VM.GuestAgent.FileRead VM.GuestAgent.FileSystemMgmt
	VM.GuestAgent.FileWrite VM.GuestAgent.Unrestricted VM.Migrate VM.PowerMgmt VM.Replicate VM.Snapshot
	VM.Snapshot.Rollback`)

// roles holds the built-in roles, and a role of its own for each privilege.
var roles = func() map[string]privileges {
	all := map[string]privileges{}
	for i, name := range privilegeNames {
		all[name] = 1 << i
	}
	for role, patterns := range map[string]string{
		"NoAccess":          "",
		"Administrator":     "*",
		"PVEAuditor":        "Datastore.Audit Mapping.Audit Pool.Audit SDN.Audit Sys.Audit VM.Audit VM.GuestAgent.Audit",
		"PVEVMAdmin":        "VM.*",
		"PVEVMUser":         "VM.Audit VM.Backup VM.Config.CDROM VM.Config.Cloudinit VM.Console VM.PowerMgmt VM.GuestAgent.Audit VM.GuestAgent.File*",
		"PVETemplateUser":   "VM.Audit VM.Clone",
		"PVEDatastoreAdmin": "Datastore.*",
		"PVEDatastoreUser":  "Datastore.AllocateSpace Datastore.Audit",
		"PVEPoolAdmin":      "Pool.*",
		"PVEPoolUser":       "Pool.Audit",
		"PVESDNUser":        "SDN.Audit SDN.Use",
	} {
		all[role] = matching(patterns)
	}
	return all
}()

func matching(patterns string) (set privileges) {
	for pattern := range strings.FieldsSeq(patterns) {
		prefix, wild := strings.CutSuffix(pattern, "*")
		for i, name := range privilegeNames {
			if name == pattern || wild && strings.HasPrefix(name, prefix) {
				set |= 1 << i
			}
		}
	}
	return set
}

// TemplatePool is the pool that AddTemplate fills and a PoolToken may clone from.
const TemplatePool = "templates"

// RootToken is root@pam!root, which has every privilege.
func (s *Sim) RootToken() Token { return s.root }

// BlindToken returns a new secret for nobody@pve!blind, which is valid and has no privilege.
func (s *Sim) BlindToken() Token { return s.AddToken("nobody@pve!blind", false) }

// PoolToken creates a pool and the token POOL@pve!capi, with the least privileges
// that capmox documents: it sees only the guests in that pool and in TemplatePool.
func (s *Sim) PoolToken(pool string) Token {
	s.AddPool(pool)
	s.AddPool(TemplatePool)
	user := pool + "@pve"
	token := s.AddToken(user+"!capi", false)
	s.Grant(user, "/", "Sys.Audit", false)
	s.Grant(user, "/nodes", "Sys.Audit", true)
	s.Grant(user, "/pool/"+pool, "PVEVMAdmin", false)
	s.Grant(user, "/pool/"+TemplatePool, "PVETemplateUser", false)
	s.Grant(user, "/sdn/zones/localnetwork/vmbr0", "PVESDNUser", true)
	for _, st := range s.Storages() {
		role := "Datastore.AllocateSpace"
		if st.holds("iso") {
			role = "PVEDatastoreAdmin"
		}
		s.Grant(user, "/storage/"+st.ID, role, false)
	}
	return token
}
