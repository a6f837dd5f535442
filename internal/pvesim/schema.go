package pvesim

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// schema maps a call's parameters to their types.
type schema struct {
	types    map[string]string
	required []string
}

// newSchema reads words of the form name[:type][!], where ! marks a required
// parameter and a name ending in # stands for a numbered family such as net0.
func newSchema(spec string) schema {
	s := schema{types: map[string]string{}}
	for word := range strings.FieldsSeq(spec) {
		word, required := strings.CutSuffix(word, "!")
		name, kind, _ := strings.Cut(word, ":")
		s.types[name] = cmp.Or(kind, "string")
		if required {
			s.required = append(s.required, name)
		}
	}
	return s
}

// family turns net0 into net#, and leaves a name without a number alone.
func family(key string) string {
	if stem := strings.TrimRight(key, "0123456789"); stem != key {
		return stem + "#"
	}
	return key
}

func (s schema) typeOf(key string) string {
	if strings.HasSuffix(key, "#") {
		return ""
	}
	return cmp.Or(s.types[key], s.types[family(key)])
}

func (s schema) validate(args params) error {
	errs := map[string]string{}
	for _, key := range s.required {
		if p, given := args[key]; !given || p.shape == "null" {
			errs[key] = "property is missing and it is not optional"
		}
	}
	for key, p := range args {
		kind := s.typeOf(key)
		if kind == "" {
			errs[cmp.Or(key, "_root")] = "property is not defined in schema and the schema does not allow additional properties"
		} else if problem := checkValue(kind, p); problem != "" {
			errs[key] = problem
		}
	}
	if len(errs) > 0 {
		return badParams(errs)
	}
	return nil
}

var (
	integer = regexp.MustCompile(`^[+-]?\d+\n?$`)
	dnsName = regexp.MustCompile(`^([a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?\.)*[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?\n?$`)
)

func checkValue(kind string, p param) string {
	if p.shape == "null" || kind == "list" {
		return ""
	}
	base := "string"
	ok := p.shape == ""
	switch kind {
	case "int", "uint", "vmid":
		base, ok = "integer", ok && integer.MatchString(p.text)
	case "bool":
		base, ok = "boolean", ok && (p.text == "0" || p.text == "1")
	case "number":
		_, err := strconv.ParseFloat(p.text, 64)
		base, ok = kind, ok && err == nil
	}
	switch {
	case p.shape != "":
		return fmt.Sprintf("type check ('%s') failed - got %s", base, p.shape)
	case !ok:
		return fmt.Sprintf("type check ('%s') failed - got '%s'", base, p.text)
	case kind == "uint" && strings.HasPrefix(p.text, "-") && strings.ContainsAny(p.text, "123456789"):
		return "value must have a minimum value of 0"
	case kind == "vmid" && parseVMID(p.text) == 0:
		return "invalid format - value does not look like a valid VM ID\n"
	case kind == "dns" && !dnsName.MatchString(p.text):
		return "invalid format - value does not look like a valid DNS name\n"
	case strings.Contains(kind, "|") && (strings.Contains(p.text, "|") || !strings.Contains("|"+kind+"|", "|"+p.text+"|")):
		return fmt.Sprintf("value '%s' does not have a value in the enumeration '%s'", p.text, strings.ReplaceAll(kind, "|", ", "))
	}
	return ""
}

// parseVMID returns zero for anything but three to nine digits. Like every
// pattern in Proxmox, it lets a final newline through.
func parseVMID(text string) int {
	text = strings.TrimSuffix(text, "\n")
	if len(text) < 3 || len(text) > 9 || text[0] < '1' || text[0] > '9' {
		return 0
	}
	id, _ := strconv.Atoi(text)
	return id
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(",; \x00", r) })
}
