package demo

import (
	"fmt"
	"io"
	"strings"
	"time"
)

type printer struct {
	w    io.Writer
	live bool
}

func (p printer) introduce() {
	fmt.Fprintf(p.w, "Two simulated Proxmox clusters get the same calls: one directly, one through pvegate.\n"+
		"Their waits and timeouts are %.0f%% of the real ones. In the bars, # is a success and x a failure.\n", pace*100)
}

func (p printer) heading(n int, r round) { fmt.Fprintf(p.w, "\n%d. %s\n\n", n, r.title) }

// progress shows both sides until done: in place on a terminal, and otherwise as a line when it changes.
func (p printer) progress(done <-chan struct{}, direct, proxied *tally) {
	every, end, shown := time.Second, "\n", ""
	if p.live {
		every, end = 100*time.Millisecond, "\r"
	}
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for finished := false; ; {
		if line := fmt.Sprintf("   direct [%s]   through pvegate [%s]", bar(direct), bar(proxied)); line != shown {
			shown = line
			fmt.Fprint(p.w, line, end)
		}
		if finished {
			break
		}
		select {
		case <-ticker.C:
		case <-done:
			finished = true
		}
	}
	if p.live {
		fmt.Fprintln(p.w)
	}
}

func bar(t *tally) string {
	succeeded, failed := t.counts()
	return strings.Repeat("#", succeeded) + strings.Repeat("x", failed) + strings.Repeat(".", tools-succeeded-failed)
}

func (p printer) compare(r round, direct, proxied *tally) {
	fmt.Fprintf(p.w, "\n   %-16s %10s %18s\n", "", "direct", "through pvegate")
	row := func(name string, cell func(*tally) string) {
		fmt.Fprintf(p.w, "   %-16s %10s %18s\n", name, cell(direct), cell(proxied))
	}
	row("VMs made", func(t *tally) string { return fmt.Sprintf("%d of %d", t.made, tools) })
	switch {
	case r.hasty:
		row("VMs running", func(t *tally) string { return fmt.Sprintf("%d of %d", t.running, tools) })
	case r.spread:
		row("nodes with VMs", func(t *tally) string { return fmt.Sprintf("%d of %d", len(t.nodes), len(nodes)) })
	default:
		row("distinct VMIDs", func(t *tally) string { return fmt.Sprint(len(t.ids)) })
	}
	row("tools failed", func(t *tally) string { return fmt.Sprint(len(t.errors)) })
	row("time", func(t *tally) string { return fmt.Sprintf("%.1f s", t.took.Seconds()) })
	p.firstError("direct", direct)
	p.firstError("through pvegate", proxied)
}

func (p printer) firstError(name string, t *tally) {
	if len(t.errors) > 0 {
		fmt.Fprintf(p.w, "\n   First error, %s: %v\n", name, t.errors[0])
	}
}

func (p printer) invite(s *side, password string) {
	token := s.sim.RootToken()
	fmt.Fprintf(p.w, `
The proxy and its simulator keep running until you press Ctrl-C. Template %[1]d is on node %[2]s.

   URL          https://%[3]s
   Token        %[4]s=%[5]s
   Dashboard    https://%[3]s/pvegate/
   User         %[10]s
   Password     %[11]s
   Simulator    %[6]s
   Fingerprint  %[7]s (the simulator's)

Start a clone, or several, and watch them on the dashboard:

   curl --cacert %[8]s -H 'Authorization: %[9]s' \
     -d name=hello -d full=1 https://%[3]s/api2/json/nodes/%[2]s/qemu/%[1]d/clone
`, template, node, s.addr, token.ID, token.Secret, s.sim.URL(), s.sim.Node(node).Fingerprint(), s.caFile, token.Header(), visitor, password)
}
