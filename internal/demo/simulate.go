package demo

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/pvegate/pvegate/internal/pvesim"
)

// trialToken is the same every time, so that a manual can print it. The cluster behind it is not real.
var trialToken = pvesim.Token{ID: "root@pam!try", Secret: "simulated"}

// Simulate runs a cluster with no pvegate in front of it, until ctx ends.
func Simulate(ctx context.Context, listen string, w io.Writer) error {
	s, err := startDirect(listen)
	if err != nil {
		return err
	}
	defer s.close()
	s.sim.RestoreToken(trialToken)
	fmt.Fprintf(w, `A simulated Proxmox cluster is serving, until you press Ctrl-C. It keeps nothing.

   URL          %s
   Fingerprint  %s
   Token        %s=%s
   Nodes        %s
   Template     %d, on the local storage of %s
`, s.sim.URL(), s.sim.Node(node).Fingerprint(), trialToken.ID, trialToken.Secret, strings.Join(nodes, ", "), template, node)
	<-ctx.Done()
	return nil
}
