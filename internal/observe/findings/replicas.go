package findings

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/store"
)

// compareReplicas raises a finding if replicas go by different rules for longer than a rolling
// reload takes. While they do, it keeps calling the roll, as the odd one out may have died.
func (w *Watcher) compareReplicas() {
	var roll map[string]core.Presence
	age := store.Read(w.Ledger, func(v core.View) time.Duration {
		var latest time.Time
		roll, latest = v.Roll()
		return v.Now.Sub(latest)
	})
	lease := w.Ledger.Policy().Lease
	if _, down := w.Ledger.Health(); down != nil || age < lease/4 { // More answers may be on their way.
		return
	}
	f, differ := rulesDiffer(roll)
	switch {
	case !differ:
		w.differSince = time.Time{}
		w.clear(f.ID())
	case w.differSince.IsZero():
		w.differSince = time.Now()
	case age > lease:
		if time.Since(w.differSince) > w.After {
			w.raise(f, ongoingFor)
		}
		w.Ledger.Later((*core.Tx).CallRoll)
	}
}

// rulesDiffer goes by the settings that both of two replicas have, as one may be of a later release.
func rulesDiffer(roll map[string]core.Presence) (f finding.Finding, differ bool) {
	f = finding.Finding{Kind: finding.RulesDiffer, Subject: "replicas"}
	replicas := slices.Sorted(maps.Keys(roll))
	for i, a := range replicas {
		for _, b := range replicas[:i] {
			names := slices.DeleteFunc(slices.Sorted(maps.Keys(roll[a].Rules)), func(name string) bool {
				other, known := roll[b].Rules[name]
				return !known || other == roll[a].Rules[name]
			})
			if len(names) == 0 {
				continue
			}
			f.Title = "Replicas go by different rules"
			f.Cause = fmt.Sprintf("Replica %s on %s and replica %s on %s differ in %s. So what a caller gets depends on which of them it reaches.",
				b, finding.Quoted(roll[b].Host), a, finding.Quoted(roll[a].Host), strings.Join(names, ", "))
			f.Cure = "Give every replica the same settings, and run `pvegate reload` on each. A changed flag or variable needs a restart."
			return f, true
		}
	}
	return f, false
}
