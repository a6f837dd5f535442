package pvesim

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

const (
	logLevels       = "emerg|alert|crit|err|warning|notice|info|debug|nolog"
	firewallOptions = "enable:bool macfilter:bool dhcp:bool ndp:bool radv:bool ipfilter:bool policy_in:ACCEPT|REJECT|DROP " +
		"policy_out:ACCEPT|REJECT|DROP log_level_in:" + logLevels + " log_level_out:" + logLevels + " "
	ruleFields = "type:in|out|forward|group action macro iface source dest proto enable:uint sport dport comment icmp-type log:" + logLevels + " "
)

var firewallOptionSchema, ruleSchema = newSchema(firewallOptions), newSchema(ruleFields)

// addFirewallRoutes adds calls that never look at the guest, so they work on any node, under
// either kind's path, and for an ID that no guest has. Only the options go to the node in the path.
func addFirewallRoutes(t *router, k *kind) {
	at := " /nodes/{node}/" + k.name + "/{vmid}/firewall/"
	audit, modify := onGuest("VM.Audit"), onGuest("VM.Config.Network")
	t.add("GET"+at+"options", onNode, audit, "", readFirewallOptions)
	t.add("PUT"+at+"options", asRoot, modify, firewallOptions+"delete digest", editFirewall(setFirewallOptions))

	t.add("GET"+at+"rules", inProxy, audit, "", listRules)
	t.add("POST"+at+"rules", inDaemon, modify, ruleFields+"type:in|out|forward|group! action! pos:uint digest", editFirewall(addRule))
	t.add("GET"+at+"rules/{pos}", inProxy, audit, "pos:uint", readRule)
	t.add("PUT"+at+"rules/{pos}", inDaemon, modify, ruleFields+"pos:uint moveto:uint delete digest", editFirewall(updateRule))
	t.add("DELETE"+at+"rules/{pos}", inDaemon, modify, "pos:uint digest", editFirewall(deleteRule))

	t.add("GET"+at+"aliases", inProxy, audit, "", listAliases)
	t.add("POST"+at+"aliases", inDaemon, modify, "name! cidr! comment", editFirewall(addAlias))
	t.add("GET"+at+"aliases/{name}", inProxy, audit, "", readAlias)
	t.add("PUT"+at+"aliases/{name}", inDaemon, modify, "cidr! comment rename digest", editFirewall(updateAlias))
	t.add("DELETE"+at+"aliases/{name}", inDaemon, modify, "digest", editFirewall(deleteAlias))

	t.add("GET"+at+"ipset", inProxy, audit, "", listIPSets)
	t.add("POST"+at+"ipset", inDaemon, modify, "name! comment", editFirewall(addIPSet))
	t.add("GET"+at+"ipset/{name}", inProxy, audit, "", listMembers)
	t.add("DELETE"+at+"ipset/{name}", inDaemon, modify, "force:bool", editFirewall(deleteIPSet))
	t.add("POST"+at+"ipset/{name}", inDaemon, modify, "cidr! nomatch:bool comment", editFirewall(addMember))
	t.add("DELETE"+at+"ipset/{name}/{cidr}", inDaemon, modify, "digest", editFirewall(deleteMember))
}

// editFirewall saves the file only if the change succeeds.
func editFirewall(change func(*request, *Firewall) error) handler {
	return func(r *request) (any, error) {
		if !r.host.quorate() {
			return nil, die("cfs-lock 'firewall-vm-%d' error: no quorum!", r.VMID)
		}
		f := r.firewalls[r.VMID].clone()
		if err := change(r, &f); err != nil {
			return nil, err
		}
		r.saveFirewall(r.VMID, f)
		return nil, nil
	}
}

// sectionDigest covers one section of the file, so a write to another section leaves it valid.
func sectionDigest(entries ...map[string]string) string {
	all := conf{}
	for i, entry := range entries {
		all[strconv.Itoa(i)] = conf(entry).digest()
	}
	return all.digest()
}

func (r *request) checkSection(entries ...map[string]string) error {
	if digest := r.Params["digest"]; digest != "" && digest != sectionDigest(entries...) {
		return die("detected modified configuration - file changed by other user? Try again.")
	}
	return nil
}

// showSection gives each entry the section's digest, and its flags as numbers.
func showSection(entries ...map[string]string) []object {
	out, digest := []object{}, sectionDigest(entries...)
	for _, entry := range entries {
		shown := object{"digest": digest}
		for key, value := range entry {
			shown[key] = value
			if key == "nomatch" || firewallOptionSchema.typeOf(key) == "bool" {
				shown[key] = conf(entry).number(key, 0)
			}
		}
		out = append(out, shown)
	}
	return out
}

// pick makes an entry of the parameters with these names, leaving out the empty ones.
func (r *request) pick(keys ...string) map[string]string {
	entry := conf{}
	for _, key := range keys {
		entry = entry.with(key, r.Params[key])
	}
	return entry
}

// merge applies a call's delete parameter to an entry, and then its other parameters.
func (r *request) merge(entry conf, fields schema) conf {
	for _, key := range splitList(r.Params["delete"]) {
		entry = entry.with(key, "")
	}
	for key, value := range r.Params {
		if fields.typeOf(key) != "" {
			entry = entry.with(key, value)
		}
	}
	return entry
}

func readFirewallOptions(r *request) (any, error) {
	return showSection(r.firewalls[r.VMID].Options)[0], nil
}

func setFirewallOptions(r *request, f *Firewall) error {
	if err := r.checkSection(f.Options); err != nil {
		return err
	}
	for _, key := range splitList(r.Params["delete"]) {
		if firewallOptionSchema.typeOf(key) == "" {
			return badParam("delete", "no such option '%s'", key)
		}
	}
	f.Options = r.merge(f.Options, firewallOptionSchema)
	return nil
}

func showRules(rules []map[string]string) []object {
	out := showSection(rules...)
	for pos, rule := range out {
		rule["pos"] = pos
	}
	return out
}

func listRules(r *request) (any, error) { return showRules(r.firewalls[r.VMID].Rules), nil }

func (r *request) findRule(rules []map[string]string) (int, error) {
	pos := r.number("pos", len(rules))
	if err := r.checkSection(rules...); err != nil {
		return 0, err
	}
	if pos >= len(rules) {
		return 0, die("no rule at position %s", r.Params["pos"])
	}
	return pos, nil
}

func readRule(r *request) (any, error) {
	rules := r.firewalls[r.VMID].Rules
	pos, err := r.findRule(rules)
	if err != nil {
		return nil, err
	}
	return showRules(rules)[pos], nil
}

func checkRule(rule map[string]string) error {
	if rule["type"] != "group" && !slices.Contains([]string{"ACCEPT", "REJECT", "DROP"}, rule["action"]) {
		return badParam("action", "unknown action '%s'", rule["action"])
	}
	return nil
}

// addRule puts the rule first, whatever pos says, and leaves it disabled unless told otherwise.
func addRule(r *request, f *Firewall) error {
	f.Rules = slices.Insert(f.Rules, 0, map[string]string(r.merge(conf{"enable": "0"}, ruleSchema)))
	return checkRule(f.Rules[0])
}

func updateRule(r *request, f *Firewall) error {
	pos, err := r.findRule(f.Rules)
	if err != nil {
		return err
	}
	rule, to := f.Rules[pos], min(r.number("moveto", pos), len(f.Rules))
	if to == pos {
		f.Rules[pos] = r.merge(rule, ruleSchema)
		return checkRule(f.Rules[pos])
	}
	if to > pos { // moveto counts the rule in its old place
		to--
	}
	f.Rules = slices.Insert(slices.Delete(f.Rules, pos, pos+1), to, rule)
	return nil
}

func deleteRule(r *request, f *Firewall) error {
	pos, err := r.findRule(f.Rules)
	if err == nil {
		f.Rules = slices.Delete(f.Rules, pos, pos+1)
	}
	return err
}

func named(name string) func(map[string]string) bool {
	return func(entry map[string]string) bool { return strings.EqualFold(entry["name"], name) }
}

// addNamed keeps aliases and IP sets sorted, and their names apart.
func addNamed(entries *[]map[string]string, noun string, entry map[string]string) error {
	if slices.ContainsFunc(*entries, named(entry["name"])) {
		return badParam("name", "%s '%s' already exists", noun, entry["name"])
	}
	*entries = append(*entries, entry)
	slices.SortFunc(*entries, func(a, b map[string]string) int {
		return cmp.Compare(strings.ToLower(a["name"]), strings.ToLower(b["name"]))
	})
	return nil
}

var errNoAlias = badParam("name", "no such alias")

func listAliases(r *request) (any, error) { return showSection(r.firewalls[r.VMID].Aliases...), nil }

func readAlias(r *request) (any, error) {
	aliases := r.firewalls[r.VMID].Aliases
	if i := slices.IndexFunc(aliases, named(r.Params["name"])); i >= 0 {
		return aliases[i], nil
	}
	return nil, errNoAlias
}

func addAlias(r *request, f *Firewall) error {
	return addNamed(&f.Aliases, "alias", r.pick("name", "cidr", "comment"))
}

func updateAlias(r *request, f *Firewall) error {
	before := len(f.Aliases)
	if err := deleteAlias(r, f); err != nil {
		return err
	}
	if len(f.Aliases) == before {
		return errNoAlias
	}
	alias := r.pick("cidr", "comment")
	alias["name"] = cmp.Or(r.Params["rename"], r.Params["name"])
	return addNamed(&f.Aliases, "alias", alias)
}

// deleteAlias succeeds for an alias that does not exist.
func deleteAlias(r *request, f *Firewall) error {
	err := r.checkSection(f.Aliases...)
	f.Aliases = slices.DeleteFunc(f.Aliases, named(r.Params["name"]))
	return err
}

func listIPSets(r *request) (any, error) { return showSection(r.firewalls[r.VMID].IPSets...), nil }

func addIPSet(r *request, f *Firewall) error {
	return addNamed(&f.IPSets, "IPSet", r.pick("name", "comment"))
}

// members returns the addresses in the IP set that the path names.
func (r *request) members(f Firewall) ([]map[string]string, error) {
	name := r.Params["name"]
	if !slices.ContainsFunc(f.IPSets, named(name)) {
		return nil, die("no such IPSet '%s'", name)
	}
	return f.Members[name], nil
}

func listMembers(r *request) (any, error) {
	members, err := r.members(r.firewalls[r.VMID])
	return showSection(members...), err
}

func deleteIPSet(r *request, f *Firewall) error {
	members, err := r.members(*f)
	name := r.Params["name"]
	if len(members) > 0 && !r.on("force") {
		return die("IPSet '%s' is not empty", name)
	}
	f.IPSets = slices.DeleteFunc(f.IPSets, named(name))
	delete(f.Members, name)
	return err
}

func (r *request) isMember(entry map[string]string) bool { return entry["cidr"] == r.Params["cidr"] }

func addMember(r *request, f *Firewall) error {
	members, err := r.members(*f)
	if slices.ContainsFunc(members, r.isMember) {
		return badParam("cidr", "address '%s' already exists", r.Params["cidr"])
	}
	f.Members[r.Params["name"]] = slices.Insert(members, 0, r.pick("cidr", "nomatch", "comment"))
	return err
}

func deleteMember(r *request, f *Firewall) error {
	members, err := r.members(*f)
	err = cmp.Or(err, r.checkSection(members...))
	f.Members[r.Params["name"]] = slices.DeleteFunc(members, r.isMember)
	return err
}
