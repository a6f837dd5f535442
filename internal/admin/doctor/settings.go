package doctor

import (
	"cmp"
	"net"
	"path/filepath"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/pve"
)

const clientSettings = `
Settings for clients. Put the token's secret in place of SECRET.

# Terraform or OpenTofu, bpg/proxmox
provider "proxmox" {
  endpoint  = "{url}/"
  api_token = "{token}=SECRET"
}

# Terraform or OpenTofu, Telmate/proxmox
provider "proxmox" {
  pm_api_url          = "{url}/api2/json"
  pm_api_token_id     = "{token}"
  pm_api_token_secret = "SECRET"
}

# capmox, in clusterctl.yaml
PROXMOX_URL: "{url}"
PROXMOX_TOKEN: "{token}"
PROXMOX_SECRET: "SECRET"

# Packer, in the source block
proxmox_url = "{url}/api2/json"
username    = "{token}"
token       = "SECRET"

# Ansible, in each Proxmox task
api_host: "{host}:{port}"
api_user: "{user}"
api_token_id: "{name}"
api_token_secret: "SECRET"
validate_certs: true
# In tasks that make or change a guest. The time in pvegate's queue counts towards it.
timeout: 1800
`

const (
	trustSettings = `
# To verify pvegate. For capmox, put the file's text in root_ca of the credentials Secret.
{save}export SSL_CERT_FILE={ca} REQUESTS_CA_BUNDLE={ca}
`
	guessedURL = `
For clients on other machines, add this host's name with --tls-name, and check it with --url.
`
)

func (d *doctor) printSettings() {
	target, token := d.clientURL(), strconv.Quote(cmp.Or(pve.Credential{Token: d.Token}.Name(), "USER@REALM!NAME"))
	token = token[1 : len(token)-1] // The text has the quotes. A user's name may hold one, or a backslash.
	if d.URL == nil {
		target.Host = net.JoinHostPort(target.Hostname(), config.PublishedPort(target.Port()))
	}
	text := clientSettings
	if d.private {
		text += trustSettings
	}
	if d.URL == nil && target.Hostname() == "localhost" {
		text += guessedURL
	}
	user := pve.UserOf(token)
	save, ca := d.caFile()
	_, _ = strings.NewReplacer( // As with the checks' lines, there is nowhere to report a failed write.
		"{url}", target.String(), "{host}", target.Hostname(), "{port}", cmp.Or(target.Port(), "443"),
		"{save}", save, "{ca}", ca, "{token}", token, "{user}", user, "{name}", strings.TrimPrefix(token, user+"!"),
	).WriteString(d.out, text)
}

// caFile returns, for a shell, the file that verifies pvegate and any line that is needed to make it.
func (d *doctor) caFile() (save, file string) {
	if path, err := filepath.Abs(d.CAFile); d.CAFile != "" && err == nil {
		return "", shellescape.Quote(path)
	}
	if d.running == nil {
		save = "# The certificate is made when pvegate first serves.\n"
	}
	cert, _ := d.Command("cert") // None of its flags holds a secret.
	return save + cert + " > pvegate-ca.pem\n", `"$PWD/pvegate-ca.pem"`
}
