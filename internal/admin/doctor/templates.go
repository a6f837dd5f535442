package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/journey"
	"github.com/pvegate/pvegate/internal/pve"
)

const (
	templates = "templates"
	// readsAtOnce is how many templates' settings are read together.
	readsAtOnce = 8
)

// A reach is what the doctor has to say of some templates and some nodes. Its text follows the templates' IDs.
type reach struct {
	verdict verdict
	text    string
}

// checkTemplates says to which nodes the token can clone each template. Templates that fare alike share a line.
func (d *doctor) checkTemplates(ctx context.Context) {
	if d.accepted == nil || len(d.members) < 2 {
		return
	}
	offline := slices.DeleteFunc(slices.Sorted(maps.Keys(d.members)), func(node string) bool { return d.members[node]["status"] != "offline" })
	if len(offline) > 0 {
		d.say(skipped, templates, "those on an offline node cannot be read: %s", strings.Join(offline, ", "))
	}
	var found []pve.Guest
	storages, err := d.accepted.Storages(ctx)
	if err == nil {
		err = d.accepted.EachGuest(ctx, func(guest pve.Entry) {
			if guest.Int("template") == 1 && !slices.Contains(offline, guest.Text("node")) {
				found = append(found, pve.Guest{Node: guest.Text("node"), Type: guest.Text("type"), VMID: guest.Int("vmid")})
			}
		})
	}
	if err != nil {
		d.say(skipped, templates, "cannot list the storages and the guests: %v", err)
		return
	}
	if len(found) == 0 {
		d.say(skipped, templates, "the token sees none: it needs VM.Audit on a template to tell which nodes that can reach")
		return
	}
	slices.SortFunc(found, func(a, b pve.Guest) int { return a.VMID - b.VMID })
	reaches, allowed := make([][]reach, len(found)), d.privileges.forNewGuest()
	var readers contain.Group
	for first := range readsAtOnce {
		readers.Go(func() {
			for i := first; i < len(found); i += readsAtOnce {
				reaches[i] = d.reachOf(ctx, journey.Clone{Source: found[i], Storages: storages, Allowed: allowed})
			}
		})
	}
	readers.Wait()

	var alike groups
	for i, template := range found {
		for _, r := range reaches[i] {
			alike.add(r, fmt.Sprint(template.VMID))
		}
	}
	for _, r := range alike.order {
		d.say(r.verdict, templates, "%s %s", strings.Join(alike.names[r], ", "), r.text)
	}
}

// reachOf reads one template, and tries it on every node. Nodes that fare alike share a reach.
func (d *doctor) reachOf(ctx context.Context, c journey.Clone) (reaches []reach) {
	if !d.privileges.has("/vms", fmt.Sprint(c.Source.VMID), "VM.Clone") {
		return []reach{{skipped, "cannot be cloned with this token, which lacks VM.Clone there"}}
	}
	var err error
	if c.Config, err = d.accepted.Config(ctx, c.Source, ""); err != nil {
		return []reach{{skipped, "cannot be read: " + err.Error()}}
	}
	var alike groups
	for _, c.To = range slices.Sorted(maps.Keys(d.members)) {
		alike.add(tryNode(c), c.To)
	}
	for _, r := range alike.order {
		nodes, verb := strings.Join(alike.names[r], ", "), "can reach "
		if len(alike.order) == 1 {
			nodes = "every node"
		}
		if r.verdict != ok {
			verb = "cannot reach "
		}
		reaches = append(reaches, reach{r.verdict, verb + nodes + r.text})
	}
	return reaches
}

// tryNode tries a plain clone, and then a full one to each storage of the node. The text that it returns follows the node's name.
func tryNode(c journey.Clone) reach {
	_, obstacle := journey.Find(c)
	if obstacle == nil {
		return reach{verdict: ok}
	}
	if c.TakesOneCall() { // The token cannot see a storage, which may be shared.
		return reach{warning, ", unless Proxmox does it in one call. " + obstacle.Cause + " " + obstacle.Cure}
	}
	// If the node lacks the template's storage, it is of more use to know why another will not do.
	lacksStorage := slices.ContainsFunc(c.Destinations(), func(name string) bool { return !c.Storages[name].On(c.To) })
	for _, name := range slices.Sorted(maps.Keys(c.Storages)) {
		if s := c.Storages[name]; !s.On(c.To) || !s.Holds(c.Source.Type) {
			continue
		}
		c.Params = pve.Params{"full": "1", "storage": name}
		_, other := journey.Find(c)
		if other == nil {
			return reach{ok, " as a full clone that names a storage, such as " + name}
		}
		if lacksStorage {
			obstacle, lacksStorage = other, false
		}
	}
	return reach{warning, ". " + obstacle.Cause + " " + obstacle.Cure}
}

// groups collects names under the reach that they share, in the order in which each first came.
type groups struct {
	order []reach
	names map[reach][]string
}

func (g *groups) add(r reach, name string) {
	if g.names == nil {
		g.names = map[reach][]string{}
	}
	if g.names[r] == nil {
		g.order = append(g.order, r)
	}
	g.names[r] = append(g.names[r], name)
}
