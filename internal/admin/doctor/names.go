package doctor

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/pve"
)

const names = "names"

// A catalogue is a kind of name that the settings share with Proxmox.
type catalogue struct {
	// setting has the names that are wanted.
	setting string
	wanted  []string
	// list returns as many of Proxmox's names as the token is shown.
	list func(context.Context, pve.Client) ([]string, error)
	// It is sure to be shown a name if it has one of these privileges on the name's path.
	path       func(name string) string
	privileges []string
}

// checkNames warns of settings that do nothing, because nothing has their name.
func (d *doctor) checkNames(ctx context.Context) {
	d.checkIdentities()
	for _, c := range []catalogue{
		{"callers", slices.Sorted(maps.Keys(d.Settings.Callers)), listCallers,
			func(string) string { return "/access/groups" }, []string{"Sys.Audit", "User.Modify"}},
		{"copies", slices.Sorted(maps.Keys(d.Settings.Copies)), listStorages,
			func(name string) string { return "/storage/" + name }, []string{"Datastore.Audit", "Datastore.AllocateSpace"}},
	} {
		switch {
		case len(c.wanted) == 0:
		case d.accepted == nil:
			d.say(skipped, names, "%s: they are checked only with a PVEGATE_TOKEN that Proxmox accepts", c.setting)
		default:
			d.checkCatalogue(ctx, *d.accepted, c)
		}
	}
}

func (d *doctor) checkCatalogue(ctx context.Context, proxmox pve.Client, c catalogue) {
	known, err := c.list(ctx, proxmox)
	if err != nil {
		d.say(skipped, names, "%s: Proxmox does not list them: %v", c.setting, err)
		return
	}
	absent := slices.DeleteFunc(slices.Clone(c.wanted), func(name string) bool { return slices.Contains(known, name) })
	if len(absent) == 0 {
		d.say(ok, names, "%s: Proxmox has all %s", c.setting, status.Plural(len(c.wanted), "name"))
	}
	hidden := map[string][]string{}
	for _, name := range absent {
		path := c.path(name)
		held, _ := pve.Get[map[string]pve.Params](ctx, proxmox, url.Values{"path": {path}}, "access", "permissions") // Without them, nothing is sure.
		if slices.ContainsFunc(c.privileges, held[path].Has) {
			d.say(warning, names, "%s: Proxmox has no %s%s", c.setting, name, nearest(name, known))
		} else {
			hidden[path] = append(hidden[path], name)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(hidden)) {
		d.say(skipped, names, "%s: cannot tell whether Proxmox has %s: without %s on %s, the token may not list them all",
			c.setting, strings.Join(hidden[path], ", "), c.privileges[0], path)
	}
}

// nearest offers a token for a token, and a user for a user.
func nearest(name string, known []string) string {
	alike := slices.DeleteFunc(slices.Clone(known), func(other string) bool { return (pve.UserOf(other) == other) != (pve.UserOf(name) == name) })
	if len(alike) == 0 {
		return ""
	}
	return ": the nearest is " + config.Nearest(name, alike)
}

func listCallers(ctx context.Context, proxmox pve.Client) (callers []string, err error) {
	users, err := pve.Get[[]struct {
		UserID string
		Tokens []struct{ TokenID string }
	}](ctx, proxmox, url.Values{"full": {"1"}}, "access", "users")
	for _, user := range users {
		callers = append(callers, user.UserID)
		for _, token := range user.Tokens {
			callers = append(callers, user.UserID+"!"+token.TokenID)
		}
	}
	// A token is not shown even its own user.
	own := proxmox.Credential.Name()
	return append(callers, own, pve.UserOf(own)), err
}

func listStorages(ctx context.Context, proxmox pve.Client) (storages []string, err error) {
	listed, err := pve.Get[[]struct{ Storage string }](ctx, proxmox, nil, "storage")
	for _, s := range listed {
		storages = append(storages, s.Storage)
	}
	return storages, err
}

func (d *doctor) checkIdentities() {
	for _, id := range d.Settings.UpstreamSameCluster {
		if len(d.identities) > 0 && len(d.nodes) == len(d.Settings.Upstreams) && !slices.Contains(d.identities, id) {
			d.say(warning, names, "upstream-same-cluster: no upstream has the identity %s: the nearest is %s", id, config.Nearest(id, d.identities))
		}
	}
}
