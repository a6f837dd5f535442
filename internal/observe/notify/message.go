package notify

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pvegate/pvegate/internal/admin/status"
)

const (
	// maxDetails, with the closing lines, keeps a message below ntfy's 4096 bytes, above which it becomes an attachment.
	maxDetails = 3300
	// maxNamed bounds the guests that the closing line names.
	maxNamed = 50
)

// message words a burst. Notices with one caller, cause and cure share those lines,
// and any that do not fit are counted.
func message(u Unsent) (title, text string) {
	var order []string
	titles, size, left := map[string]string{}, 0, inTurns(u.Notices)
	for ; len(left) > 0; left = left[1:] {
		heading, details := plain(left[0].Title)+"\n", detailsOf(left[0])
		isNew := titles[details] == ""
		size += len(heading)
		if isNew {
			size += len(details)
		}
		if size > maxDetails && len(order) > 0 {
			break
		}
		titles[details] += heading
		if isNew {
			order = append(order, details)
		}
	}
	for _, details := range order {
		text += titles[details] + details
	}
	if len(left) > 0 {
		text += "And " + count(left) + guests(left) + ". See `pvegate status`.\n"
	}
	if u.Lost > 0 {
		text += fmt.Sprintf("Before these came %d more, of which no details are kept.\n", u.Lost)
	}
	return count(u.Notices), strings.TrimSpace(text)
}

// detailsOf leaves the cure's commands as they are. A cure holds no caller's text.
func detailsOf(n *Notice) string {
	lines := "Cause: " + plain(n.Cause) + "\nCure: " + line(n.Cure) + "\n\n"
	if n.Caller != "" {
		lines = "Caller: " + plain(n.Caller) + "\n" + lines
	}
	return lines
}

// inTurns interleaves the notices of different callers and kinds, so that a flood of one does not hide the rest.
func inTurns(notices []*Notice) []*Notice {
	type source struct {
		caller  string
		finding bool
	}
	met, turn := map[source]int{}, map[*Notice]int{}
	for _, n := range notices {
		from := source{n.Caller, n.Finding}
		turn[n] = met[from]
		met[from]++
	}
	return slices.SortedStableFunc(slices.Values(notices), func(a, b *Notice) int { return turn[a] - turn[b] })
}

func count(notices []*Notice) string {
	findings := 0
	for _, n := range notices {
		if n.Finding {
			findings++
		}
	}
	switch failed := status.Plural(len(notices)-findings, "failed job"); findings {
	case 0:
		return failed
	case len(notices):
		return status.Plural(findings, "finding")
	default:
		return failed + " and " + status.Plural(findings, "finding")
	}
}

func guests(notices []*Notice) string {
	var ids []string
	for _, n := range notices {
		if id := strconv.Itoa(n.VMID); n.VMID != 0 && !slices.Contains(ids, id) {
			if len(ids) == maxNamed {
				ids = append(ids, "and others")
				break
			}
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 {
		return ""
	}
	return ", about guests " + strings.Join(ids, ", ")
}
