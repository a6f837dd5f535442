package proxy

import (
	"encoding/json"
	"io"
	"net/http"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pve/access"
)

// reportTicket gives the engine a ticket that Proxmox has just issued. We cannot rely on polls for that, because
// most clients send the CSRF token only with writes.
func (x *exchange) reportTicket(resp *http.Response) {
	if resp.StatusCode != http.StatusOK || !access.IsLogin(x.r) || engine.Read(&x.Call, core.View.Unfinished) == 0 {
		return
	}
	var session pve.Envelope[struct{ Ticket, CSRFPreventionToken string }]
	resp.Body = peek(resp.Body, maxPeek, func(body io.Reader) {
		start, _ := io.ReadAll(body) // The client meets the same error.
		reply := pve.Reply{Status: resp.StatusCode, Header: resp.Header, Body: start}
		_ = json.Unmarshal(reply.From(x.Target.Format).Body, &session) // Any other reply leaves no ticket.
	})
	holder := x.engine.Access.Client(x.r)
	holder.Credential = pve.Credential{Ticket: session.Data.Ticket, CSRF: session.Data.CSRFPreventionToken}
	x.engine.TakeTicket(x.Ctx, holder)
}
