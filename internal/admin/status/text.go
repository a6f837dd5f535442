package status

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/pvegate/pvegate/internal/config"
)

const proseWidth = 100

// Text lays the status out for a terminal.
func (s Status) Text() string {
	var p page
	p.health(s)
	for _, f := range s.Findings {
		p.line("")
		p.line("! " + f.Title)
		p.prose("  Cause: ", f.Cause)
		p.prose("  Cure:  ", f.Cure)
	}
	table(&p, s.Lanes, 0, "LANE\tRUNNING\tQUEUED\tCOPY CAP\tALLOCATION\tEMPTY IN", func(l Lane) []string {
		return []string{l.Name, strconv.Itoa(l.Running), strconv.Itoa(l.Queued), strconv.Itoa(l.CopyCap), duration(l.AllocationSeconds), likely(l.Queued > 0, l.EmptyInSeconds)}
	})
	table(&p, s.Jobs, s.Counts.Running+s.Counts.Queued, "JOB\tCALL\tVMID\tNAME\tCALLER\tLANE\tPLACE\tWAITED\tLIKELY WAIT\tSTATE", func(j Job) []string {
		return append(j.cells(), strings.Join(j.Lanes, ","), number(j.Position), duration(j.WaitSeconds), likely(j.Position > 0, j.StartsInSeconds), j.outcome())
	})
	p.holds(s.IDs, s.Counts.Reserved+s.Counts.Withheld, s.Now)
	p.past("FINISHED", s.Recent, s.Now)
	return p.String()
}

// Text lays the history out for a terminal.
func (h History) Text() string {
	var p page
	switch {
	case !h.Complete:
		p.line(fmt.Sprintf("The newest %s. There may be older ones.", Plural(len(h.Jobs), "job")))
	case len(h.Jobs) == 0:
		p.line("No job matches.")
	default:
		p.line(Plural(len(h.Jobs), "job") + ", newest first.")
	}
	p.past("JOB", h.Jobs, h.Now)
	p.holds(h.IDs, 0, h.Now)
	return p.String()
}

// Plural counts things whose name takes an s.
func Plural(n int, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return strconv.Itoa(n) + " " + thing
}

// page escapes all that it is given, so that no name can steer the terminal.
type page struct{ strings.Builder }

func (p *page) line(text string) { p.WriteString(config.Printable(text) + "\n") }

func (p *page) prose(label, text string) {
	line := label
	for word := range strings.FieldsSeq(text) {
		if len(line)+len(word) > proseWidth && len(line) > len(label) {
			p.line(strings.TrimRight(line, " "))
			line = strings.Repeat(" ", len(label))
		}
		line += word + " "
	}
	p.line(strings.TrimRight(line, " "))
}

func (p *page) health(s Status) {
	state := func(healthy bool, why string) string {
		if healthy {
			return "up"
		}
		return strings.TrimSuffix("DOWN: "+why, ": ")
	}
	for _, u := range s.Upstreams {
		line := "Proxmox  " + strings.TrimSpace(u.Node+" "+u.URL) + " " + state(u.Healthy, u.Error)
		if u.Healthy && u.NoQuorum {
			line += ", but has NO QUORUM"
		}
		p.line(line)
	}
	p.line("Store    " + s.Store.Kind + " " + state(s.Store.Healthy, s.Store.Error))
	p.line(fmt.Sprintf("Jobs     %d running, %d queued", s.Counts.Running, s.Counts.Queued))
	if s.Counts.Queued > 0 {
		p.line("Queue    empty in: " + likely(true, s.Counts.EmptyInSeconds))
	}
	var abandoned []string
	for _, f := range s.Findings {
		if f.Abandoned {
			abandoned = append(abandoned, number(f.VMID))
		}
	}
	if len(abandoned) > 0 {
		p.prose("Guests   ", "abandoned by their clients: "+strings.Join(abandoned, " "))
	}
	p.line(fmt.Sprintf("IDs      %d reserved, %d withheld", s.Counts.Reserved, s.Counts.Withheld))
	if t := s.Totals; t != nil {
		p.line(fmt.Sprintf("Spared   %s, %s", Plural(t.ConflictsPrevented, "ID conflict"), Plural(t.RetriesHidden, "lock timeout")))
	} else {
		p.line("Showing  only the work of " + s.Viewer.Name + ", which lacks Sys.Audit on /")
	}
	if s.Stopping != nil {
		p.line(fmt.Sprintf("Stop     Waiting for %s. It stops by %s at the latest.", s.Stopping.WaitsFor, s.Stopping.By.Local().Format(time.TimeOnly)))
	}
	if s.Watching {
		p.line("Watch    Every call passes through as it is. `pvegate report` says what went wrong.")
	}
	if s.Draining {
		p.line("Drain    New requests pass straight through, until `pvegate resume`.")
	}
	if s.Drain != nil {
		p.line("         " + s.Drain.Text())
	}
}

func (p *page) holds(holds []Hold, total int, now time.Time) {
	table(p, holds, total, "VMID\tSTATE\tCALLER\tFREE IN", func(h Hold) []string {
		state := h.State
		if state != "reserved" {
			state = "withheld (" + state + ")"
		}
		return []string{number(h.VMID), state, h.Caller, duration(h.Until.Sub(now).Seconds())}
	})
}

func (p *page) past(title string, jobs []Job, now time.Time) {
	table(p, jobs, 0, title+"\tCALL\tVMID\tNAME\tCALLER\tAGE\tWAITED\tRAN\tOUTCOME", func(j Job) []string {
		return append(j.cells(), duration(now.Sub(j.Created).Seconds()), duration(j.WaitSeconds), duration(j.RunSeconds), j.outcome())
	})
}

func table[T any](p *page, rows []T, total int, heading string, cells func(T) []string) {
	if len(rows) == 0 {
		return
	}
	w := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "\n"+heading)
	for _, row := range rows {
		texts := cells(row)
		for i, text := range texts {
			texts[i] = cmp.Or(config.Printable(text), "-")
		}
		fmt.Fprintln(w, strings.Join(texts, "\t"))
	}
	_ = w.Flush() // A strings.Builder takes everything.
	if total > len(rows) {
		p.line(fmt.Sprintf("and %d more: raise --limit to see them", total-len(rows)))
	}
}

func (j Job) cells() []string { return []string{j.ID, j.Call, number(j.VMID), j.Name, j.Caller} }

func (j Job) outcome() string {
	text := cmp.Or(j.Activity, j.Exit)
	if j.Percent > 0 {
		text += fmt.Sprintf(" %.0f%%", j.Percent)
	}
	if j.Undone {
		text = "failed and undone: " + text
	} else if j.State == "failed" {
		text = "failed: " + text
	}
	if j.Attempts > 1 {
		text += fmt.Sprintf(" (attempt %d)", j.Attempts)
	}
	return text + j.StepsText()
}

func number(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

// likely words a forecast, if there is anything to forecast.
func likely(queued bool, seconds float64) string {
	switch {
	case !queued:
		return ""
	case seconds == 0:
		return "cannot tell"
	}
	return "~" + (time.Duration(math.Ceil(seconds)) * time.Second).String()
}

func duration(seconds float64) string {
	switch {
	case seconds <= 0:
		return ""
	case seconds < 10:
		return fmt.Sprintf("%.1fs", seconds)
	}
	return (time.Duration(seconds) * time.Second).String()
}
