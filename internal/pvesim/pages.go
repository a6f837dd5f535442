package pvesim

import (
	"fmt"
	"strings"
)

const indexPage = `<!DOCTYPE html>
<html>
  <head>
    <meta charset="utf-8">
    <title>%[1]s - Proxmox Virtual Environment</title>
    <script type="text/javascript">
    Proxmox = {
        Setup: { auth_cookie_name: 'PVEAuthCookie' },
        NodeName: '%[1]s',
        UserName: '%[2]s',
        CSRFPreventionToken: '%[3]s'
    };
    </script>
    <script type="text/javascript" src="/pve2/js/pvemanagerlib.js"></script>
  </head>
  <body><h1>Simulated Proxmox VE node %[1]s</h1></body>
</html>
`

// The script is padded to a size that gets compressed.
var script = "document.documentElement.dataset.node = Proxmox.NodeName;\n" + strings.Repeat("// padding\n", 200)

// BreakLoginPage makes the node answer 500 for its index page while its API works,
// as it does when a file of the web UI is missing.
func (n *Node) BreakLoginPage(broken bool) {
	n.sim.mu.Lock()
	defer n.sim.unlock()
	n.noIndex = broken
}

// page serves the little there is of the web UI, or returns nil.
func (r *request) page(h *head) *reply {
	r.mu.Lock()
	defer r.unlock()
	var out *reply
	switch r.Path {
	case "/":
		if r.host.noIndex {
			r.stats.Pages++
			return refusalOf(die("file error - index.html.tpl: not found")).plain()
		}
		csrf := "null"
		user, ok := r.verifyTicket(authValue(h.get("Cookie"), "PVEAuthCookie"))
		if ok {
			csrf = r.newCSRF(user)
		}
		out = &reply{contentType: "text/html; charset=utf-8", body: fmt.Appendf(nil, indexPage, r.host.name, entities.Replace(user), csrf)}
	case "/pve2/js/pvemanagerlib.js":
		out = &reply{contentType: "application/javascript", body: []byte(script)}
	default:
		return nil
	}
	r.stats.Pages++
	out.status = 200
	return out
}
