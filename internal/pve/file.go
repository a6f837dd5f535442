package pve

import (
	"context"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// File is a volume or a file that exists on a storage.
type File struct {
	Storage string
	// Name is the last part of its ID, which is what an upload or an allocation names.
	Name string
}

var (
	// An archive in "import" has the names of its members after its own.
	fileID     = regexp.MustCompile(`^([a-zA-Z][\w.-]*):(?:import/([^/]+)/.*|(?:.*/)?([^/]+))$`)
	plainName  = regexp.MustCompile(`^[\w.:+=@-]+$`)
	unsafeByte = regexp.MustCompile(`[^a-zA-Z0-9_.-]`)
)

// ParseFile reads a volume's ID, such as "local:iso/a.iso".
func ParseFile(id string) (File, bool) {
	if len(id) > 2*maxName {
		return File{}, false
	}
	m := fileID.FindStringSubmatch(id)
	if m == nil {
		return File{}, false
	}
	file := File{Storage: strings.Clone(m[1]), Name: strings.Clone(m[2] + m[3])}
	return file, ValidStorage(file.Storage) && plainName.MatchString(file.Name)
}

// StoredName is the name under which Proxmox keeps an upload or a download. It replaces each odd byte, not each character.
func StoredName(name string) string {
	name = strings.TrimSuffix(name, "\n")
	name = name[strings.LastIndexAny(name, `/\`)+1:]
	return unsafeByte.ReplaceAllStringFunc(name, func(odd string) string { return strings.Repeat("_", len(odd)) })
}

// Attached lists the IDs of the existing volumes and images that some settings put into drives.
func (p Params) Attached() (ids []string) {
	for _, key := range slices.Sorted(maps.Keys(p)) {
		if disk, _ := p.Disk(key); IsDiskKey(key) && !disk.New {
			ids = append(ids, volumeIn(p[key]))
		}
	}
	return ids
}

// Copied lists the IDs of the files and volumes that a call's parameters ask Proxmox to copy from.
func (p Params) Copied() []string {
	ids := []string{p["archive"], p["ostemplate"]}
	for _, disk := range p.NewDisks() {
		ids = append(ids, property(p[disk.Key], "import-from"))
	}
	return slices.DeleteFunc(ids, func(id string) bool { return id == "" })
}

var uploadedFile = regexp.MustCompile(`^([\w.-]+):(iso|vztmpl|import|snippets)/`)

// FileStamp returns a text that changes when a file is replaced by another of its name. It is empty
// if there is no such file, and for disks and backups, which nobody uploads.
func (c Client) FileStamp(ctx context.Context, node, id string) (string, error) {
	m := uploadedFile.FindStringSubmatch(id)
	if m == nil {
		return "", nil
	}
	files, err := Get[[]Params](ctx, c, url.Values{"content": {m[2]}}, "nodes", node, "storage", m[1], "content")
	for _, file := range files {
		if file["volid"] == id {
			return file["size"] + " " + file["ctime"], nil
		}
	}
	return "", err
}
