package pve

import "regexp"

var (
	dnsName  = regexp.MustCompile(`^([a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?\.)*[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?$`)
	anything = regexp.MustCompile(``)

	cloneParams = map[string]*regexp.Regexp{
		"node": anything, "vmid": anything, "newid": anything, "description": anything, "pool": anything, "snapname": anything,
		"name": dnsName, "hostname": dnsName, "target": dnsName, "storage": storageName,
		"format":  regexp.MustCompile(`^(raw|qcow2|vmdk)$`),
		"full":    regexp.MustCompile(`^[01]$`),
		"bwlimit": regexp.MustCompile(`^\d+(\.\d+)?$`),
	}
)

// DoubtfulClone reports a clone that today's Proxmox refuses for its parameters.
// A later one might not.
func DoubtfulClone(params, source Params) bool {
	for name, value := range params {
		if form := cloneParams[name]; form == nil || !form.MatchString(value) {
			return true
		}
	}
	linked := params["full"] == "0" || (!params.Has("full") && source.Bool("template"))
	return linked && (params.Has("storage") || params.Has("format"))
}
