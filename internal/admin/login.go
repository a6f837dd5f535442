package admin

import (
	"net/http"

	"github.com/pvegate/pvegate/internal/admin/proof"
	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pve/access"
)

// ProxmoxLogin lets in whoever Proxmox accepts. As in Proxmox, a change made
// with a ticket needs its CSRF token.
func ProxmoxLogin(a *access.Access) Login {
	var sameOrigin http.CrossOriginProtection
	return func(_ http.ResponseWriter, r *http.Request) (viewer status.Viewer, err error) {
		proxmox, changing := a.Client(r), r.Method != http.MethodGet && r.Method != http.MethodHead
		switch {
		case proxmox.Credential.Empty():
			return viewer, refuse(http.StatusUnauthorized, "log in with a Proxmox ticket or API token")
		case sameOrigin.Check(r) != nil:
			return viewer, refuse(http.StatusForbidden, "another site may not make changes")
		case changing && proxmox.Credential.Ticket != "" && proxmox.Credential.CSRF == "":
			return viewer, refuse(http.StatusUnauthorized, "a change made with a ticket needs its CSRFPreventionToken header")
		}
		viewer.Name = proxmox.Credential.Name()
		if err = a.Verify(r.Context(), proxmox, changing); err == nil {
			viewer.Audit, err = a.Allowed(r.Context(), proxmox, "/", "Sys.Audit")
		}
		if err == nil {
			viewer.Modify, err = a.Allowed(r.Context(), proxmox, "/", "Sys.Modify")
		}
		if pve.StatusOf(err) == http.StatusUnauthorized {
			err = refuse(http.StatusUnauthorized, "Proxmox does not accept this ticket or token")
		}
		return viewer, err
	}
}

// OperatorLogin lets in whoever holds the secret key. It takes no Proxmox
// credential, which would have crossed the network in the clear.
func OperatorLogin(secret string) Login {
	checker := proof.NewChecker(secret)
	return func(w http.ResponseWriter, r *http.Request) (status.Viewer, error) {
		if checker.Check(r) {
			return status.Operator, nil
		}
		checker.Challenge(w.Header())
		return status.Viewer{}, refuse(http.StatusUnauthorized, "this port needs proof of the secret key that `pvegate serve` uses")
	}
}
