package pvesim

import (
	"strconv"
	"strings"
)

type access struct {
	passwords   map[string]string
	factors     map[string]SecondFactor
	tokens      map[string]tokenEntry
	acl         map[string]map[string]grant // by path, then by user or token
	pools       map[string]string           // to their comments
	ticketEpoch int
}

func newAccess() access {
	return access{
		passwords: map[string]string{}, factors: map[string]SecondFactor{}, tokens: map[string]tokenEntry{},
		acl: map[string]map[string]grant{}, pools: map[string]string{},
	}
}

// grant is what someone holds on one path, and the part of it that reaches the paths below.
type grant struct {
	here, below         privileges
	denied, deniedBelow bool
	roles               map[string]bool // what it is made of, and whether each propagates
}

// Grant gives a user or token a built-in role, or one privilege such as VM.Clone, on a path.
func (s *Sim) Grant(who, path, role string, propagate bool) {
	if _, ok := roles[role]; !ok {
		panic("pvesim: no role " + role)
	}
	s.mu.Lock()
	defer s.unlock()
	s.access.changeRoles(who, path, func(held map[string]bool) { held[role] = held[role] || propagate })
}

// changeRoles lets change edit someone's roles on a path, and works their privileges out again.
func (a *access) changeRoles(who, path string, change func(held map[string]bool)) {
	if a.acl[path] == nil {
		a.acl[path] = map[string]grant{}
	}
	g := grant{roles: a.acl[path][who].roles}
	if g.roles == nil {
		g.roles = map[string]bool{}
	}
	change(g.roles)
	for role, propagate := range g.roles {
		set := roles[role]
		g.here, g.denied = g.here|set, g.denied || set == 0
		if propagate {
			g.below, g.deniedBelow = g.below|set, g.deniedBelow || set == 0
		}
	}
	a.acl[path][who] = g
	if len(g.roles) == 0 {
		delete(a.acl[path], who)
	}
}

// Revoke takes away all that was granted to a user or token on a path.
func (s *Sim) Revoke(who, path string) {
	s.mu.Lock()
	defer s.unlock()
	delete(s.access.acl[path], who)
}

// AddPool creates a pool unless it exists.
func (s *Sim) AddPool(name string) {
	s.mu.Lock()
	defer s.unlock()
	s.access.pools[name] += ""
}

// nearest returns the entry closest to the path, which replaces all above it.
func (a *access) nearest(who, path string) grant {
	if g, ok := a.acl[path][who]; ok {
		return g
	}
	for path != "/" {
		path = path[:max(strings.LastIndexByte(path, '/'), 1)]
		if g := a.acl[path][who]; g.below != 0 || g.deniedBelow {
			return grant{here: g.below, below: g.below, denied: g.deniedBelow}
		}
		if len(path) == 1 {
			break
		}
	}
	return grant{}
}

func (s *Sim) ownGrant(who, path string) grant {
	g := s.access.nearest(who, path)
	if id, ok := strings.CutPrefix(path, "/vms/"); ok {
		if guest := s.guests[parseVMID(id)]; guest != nil && guest.pool != "" {
			pooled := s.access.nearest(who, "/pool/"+guest.pool)
			g.here, g.denied = g.here|pooled.here, g.denied || pooled.denied
		}
	}
	if g.denied {
		return grant{}
	}
	return g
}

// effective returns someone's privileges on a path. A path that Proxmox cannot
// normalise is empty, and there only root@pam itself has any: its tokens have none.
func (s *Sim) effective(who, path string) grant {
	if all := roles["Administrator"]; who == rootUser {
		return grant{here: all, below: all}
	}
	if path == "" {
		return grant{}
	}
	user, _, isToken := strings.Cut(who, "!")
	if !isToken {
		return s.ownGrant(who, path)
	}
	token, exists := s.access.tokens[who]
	if !exists {
		return grant{}
	}
	g := s.effective(user, path)
	if token.privsep {
		own := s.ownGrant(who, path)
		g.here, g.below = g.here&own.here, g.below&own.below
	}
	return g
}

func normalisePath(path string) string {
	for _, b := range []byte(strings.TrimSuffix(path, "\n")) {
		if lower := b | 0x20; (lower < 'a' || lower > 'z') && (b < '-' || b > '9') && b != '_' {
			return ""
		}
	}
	return "/" + strings.Join(strings.FieldsFunc(path, func(r rune) bool { return r == '/' }), "/")
}

func vmPath(id int) string { return "/vms/" + strconv.Itoa(id) }

// may reports whether the caller has any of the privileges on the path.
func (p *proc) may(path string, anyOf ...string) bool {
	held := p.effective(p.user, path).here
	for _, name := range anyOf {
		if held&roles[name] != 0 {
			return true
		}
	}
	return false
}

var errDenied = refuse(403, "Permission check failed\n")

func denied(detail string) error { return refuse(403, "Permission check failed (%s)\n", detail) }

func (p *proc) require(path string, anyOf ...string) error {
	if p.may(path, anyOf...) {
		return nil
	}
	return denied(path + ", " + strings.Join(anyOf, "|"))
}

// requireOnGuest also accepts a privilege on the pool that a new guest will join.
func (p *proc) requireOnGuest(id int, pool string, anyOf ...string) error {
	if pool != "" && p.may("/pool/"+pool, anyOf...) {
		return nil
	}
	return p.require(vmPath(id), anyOf...)
}

// needs is a route's check for any of the privileges on prefix plus a parameter.
// It runs before the parameters are validated.
func needs(prefix, key string, anyOf ...string) func(*request) error {
	return func(r *request) error { return r.require(normalisePath(prefix+r.args[key].text), anyOf...) }
}

// needsGlobally is a route's check for a privilege on the root path.
func needsGlobally(privilege string) func(*request) error {
	return func(r *request) error { return r.require("/", privilege) }
}

func mayClone(r *request) error {
	if err := needs("/vms/", "vmid", "VM.Clone")(r); err != nil {
		return err
	}
	if needs("/vms/", "newid", "VM.Allocate")(r) == nil || r.has("pool") && needs("/pool/", "pool", "VM.Allocate")(r) == nil {
		return nil
	}
	return errDenied
}

func (r *request) checkPool() error {
	if _, exists := r.access.pools[r.Params["pool"]]; r.has("pool") && !exists {
		return denied("pool '" + r.Params["pool"] + "' does not exist")
	}
	return nil
}
