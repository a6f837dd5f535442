package differential

import (
	"fmt"
	"strings"
)

// This file draws the calls that take two nodes: clones to the other node, migrations, and calls on guests under HA.

// onTwoNodes reports whether a seed's script has them. The low seeds keep the scripts that they have always had.
func onTwoNodes(seed uint64) bool { return seed > 10_000 && seed%2 == 1 }

func otherNode(node string) string {
	return map[bool]string{true: "pve1", false: "pve2"}[node == "pve2"]
}

// obstacleToMoves sets up what only a migration or HA meets. A guest under HA meets nothing else, since HA
// gives up on a locked guest, with or without pvegate.
func (g *generator) obstacleToMoves() {
	if g.focus.managed {
		g.line("hold %s", pick(g, "ha manager", "ha manager", "ha nodes", "work"))
	} else {
		g.line("hold %s", pick(g, "work qmigrate", "work vzmigrate", "handovers", "copies local-lvm"))
	}
}

func (g *generator) callOnTwoNodes(who string, guest *planned) {
	if !guest.managed {
		g.choose(choice{1, func() { g.cloneToAnyNode(who) }}, choice{1, func() { g.migrate(who, guest) }})
		return
	}
	who = reader(who) // pvegate follows HA only for a caller who can see what it does.
	g.choose(
		choice{8, func() { g.power(who, guest) }},
		choice{3, func() { g.migrate(who, guest) }},
		choice{1, func() { g.call(who, "PUT", guest.path()+"/config", fmt.Sprint("memory=", g.serial())) }},
		choice{1, func() { g.call(who, "GET", guest.path()+"/config", "") }},
		choice{2, func() { g.destroy(who, guest) }},
	)
}

// cloneToAnyNode gives each clone a description of its own, by which writesOf knows it.
func (g *generator) cloneToAnyNode(who string) {
	source := *pick(g, append(templates(), g.focus)...)
	if source.managed {
		source = *templates()[0]
	}
	guest := &planned{id: g.serial(), container: source.container, storage: source.storage, maker: who, node: otherNode(source.on())}
	form := fmt.Sprintf("newid=%d&description=d%[1]d%s", guest.id, poolOf(who))
	if g.chance(60) {
		guest.storage = g.storage()
		form += "&full=1&storage=" + guest.storage
	}
	if g.chance(30) { // It names the node that lacks the source.
		source.node = guest.node
	}
	if source.node != guest.node || g.chance(30) {
		guest.node = pick(g, guest.node, guest.node, guest.node, otherNode(guest.node))
		form += "&target=" + guest.node
	}
	if g.call(who, "POST", source.path()+"/clone", form) {
		g.guests = append(g.guests, guest)
		g.focus = pick(g, guest, guest, g.focus)
	}
}

// migrate may leave the guest's planned node as it was, and later calls then name the one that it has left.
func (g *generator) migrate(who string, guest *planned) {
	target := otherNode(guest.on())
	form := []string{"target=" + target}
	if guest.running == g.chance(90) {
		form = append(form, map[bool]string{false: "online=1&with-local-disks=1", true: "restart=1"}[guest.container])
	}
	if g.call(reader(who), "POST", guest.path()+"/migrate", strings.Join(form, "&")) && g.chance(75) {
		guest.node = target
	}
}
