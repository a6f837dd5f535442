package pvesim

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// storageMap is a migration's targetstorage, such as "a:b,c", where c takes the disks of every
// storage but a. The zero value keeps each disk on the storage of the same name, as "1" does.
type storageMap struct {
	pairs    map[string]string
	fallback string
}

func parseStorageMap(text string) (storageMap, error) {
	m, identity := storageMap{pairs: map[string]string{}}, false
	for _, entry := range splitList(text) {
		switch from, to, paired := strings.Cut(entry, ":"); {
		case entry == "1":
			identity = true
		case paired && m.pairs[from] != "":
			return m, die("duplicate mapping for source '%s'", from)
		case paired:
			m.pairs[from] = to
		case m.fallback != "":
			return m, die("default target ID can only be provided once")
		default:
			m.fallback = entry
		}
	}
	if identity && len(m.targets()) > 0 {
		return m, die("identity mapping cannot be combined with other mappings")
	}
	return m, nil
}

func (m storageMap) targetOf(id string) string { return cmp.Or(m.pairs[id], m.fallback, id) }

// targets lists the storages that the map names as destinations.
func (m storageMap) targets() []string {
	ids := slices.Sorted(maps.Values(m.pairs))
	if m.fallback != "" {
		ids = append(ids, m.fallback)
	}
	return ids
}
