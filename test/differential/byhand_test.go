package differential

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/pve"
)

// pvegate does some things that Proxmox refuses to do in one call. This file has what a user would
// do by hand instead, with the same credential. That is what the outcome is compared with.

var wrongPlace = regexp.MustCompile(`can't clone (VM|CT) to node|can't clone to non-shared storage|unable to find configuration file|Configuration file .* does not exist`)

// refusedForItsPlace reports whether a clone was refused because of the node that it was sent to, or was to end on.
func (s step) refusedForItsPlace(err error) bool {
	return s.isClone() && err != nil && wrongPlace.MatchString(err.Error())
}

// byHand runs one call to its end.
func (p *player) byHand(c *call, earlier []*call) error {
	err := p.run(c, p.asMeant(c, earlier))
	if c.refusedForItsPlace(err) && p.guest(c.inPath()).Node != "" {
		return p.cloneByHand(c)
	}
	return err
}

// asMeant returns a call for the node that has its guest now, if it reached that guest and had the right to: the guest
// was on the named node when the call was made, or a migration from there had yet to end. A destroy must find it still there.
func (p *player) asMeant(c *call, earlier []*call) step {
	followed := len(c.writes) > 0 && c.writes[len(c.writes)-1].Node != c.node()
	reachedIt := followed || c.successes() > 0 || len(c.writes) > 0 && c.underHA
	migrating := slices.ContainsFunc(earlier, func(m *call) bool {
		// pvegate sees the end of a task a moment late.
		unfinished := len(m.writes) > 0 && (m.over().Add(time.Second).After(c.sentAt) || m.underHA && m.round == c.round)
		return m.isMigration() && m.guest() == c.guest() && unfinished && m.writes[len(m.writes)-1].Node == c.node()
	})
	if reachedIt && !c.isClone() && !c.isDestroy() && (c.found.Node == c.node() || followed && migrating) {
		return c.on(p.guest(c.inPath()).Node)
	}
	return c.step
}

// cloneByHand looks at the source, and asks its node for the clone. If that cannot put it in its place, it is
// made on the target and its disks are moved, or else it is made beside its source and migrated.
func (p *player) cloneByHand(c *call) error {
	from, to, storage := p.guest(c.inPath()).Node, cmp.Or(c.param("target"), c.node()), c.param("storage")
	clone := c.on(from).with("target", to)
	if err := p.clients[c.who].get(p.ctx, strings.TrimSuffix(clone.target, "clone")+"config", nil); err != nil {
		return err
	}
	if err := p.run(c, clone); !c.refusedForItsPlace(err) {
		return err
	}
	container := strings.Contains(c.target, "/lxc/")
	post := func(node, action, form string) error {
		path := node + map[bool]string{false: "/qemu/", true: "/lxc/"}[container] + c.makes() + action
		return p.run(c, step{who: c.who, verb: "POST", target: path, form: form})
	}
	if storage != "" && p.run(c, clone.with("storage", "")) == nil {
		move := map[bool][2]string{false: {"/move_disk", "disk="}, true: {"/move_volume", "volume="}}[container]
		for _, disk := range pve.Params(p.guest(c.makes()).Config).Disks() {
			if err := post(to, move[0], move[1]+disk.Key+"&delete=1&storage="+storage); err != nil {
				return err
			}
		}
		return nil
	}
	if err := p.run(c, clone.with("target", "")); err != nil {
		return err
	}
	return post(from, "/migrate", "target="+to)
}

// on returns the same call for another node.
func (s step) on(node string) step {
	s.target = cmp.Or(node, s.node()) + strings.TrimPrefix(s.target, s.node())
	return s
}

// with returns the same call with another value for a parameter, or without it if that is empty.
func (s step) with(key, value string) step {
	values, _ := url.ParseQuery(s.form)
	if values.Set(key, value); value == "" {
		values.Del(key)
	}
	s.form = values.Encode()
	return s
}
