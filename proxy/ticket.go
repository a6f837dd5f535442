package proxy

import (
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"slices"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// reportTicket gives the engine a ticket that Proxmox has just issued. We cannot rely on polls for that, because
// most clients send the CSRF token only with writes.
func (x *exchange) reportTicket(resp *http.Response) {
	login := x.Method == http.MethodPost && slices.Equal(x.Target.Path, []string{"access", "ticket"})
	if !login || resp.StatusCode != http.StatusOK || engine.Read(&x.Call, core.View.Unfinished) == 0 {
		return
	}
	var session pve.Envelope[struct{ Ticket, CSRFPreventionToken string }]
	resp.Body = peek(resp.Body, func(body io.Reader) {
		if resp.Header.Get("Content-Encoding") == "gzip" {
			unpacked, err := gzip.NewReader(body)
			if err != nil {
				return
			}
			body = unpacked
		}
		_ = json.NewDecoder(body).Decode(&session) // Any other reply leaves no ticket.
	})
	holder := x.engine.Access.Client(x.r)
	holder.Credential = pve.Credential{Ticket: session.Data.Ticket, CSRF: session.Data.CSRFPreventionToken}
	x.engine.TakeTicket(x.Ctx, holder)
}
