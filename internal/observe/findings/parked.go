package findings

import (
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/observe/finding"
)

// parkedChanges keeps one finding for as long as some job is parked.
func parkedChanges(v core.View) (raise []finding.Finding, cleared []string) {
	f := finding.Finding{
		Kind: finding.ParkedJobs, Subject: "queue", Title: "Queued jobs are parked",
		Cause: "They were queued before a restore or a long stop, so they may no longer be wanted. Each starts when its client asks about it.",
		Cure:  "See them with `pvegate status`. Start them with `pvegate unpark`, or drop them with `pvegate cancel --parked`.",
	}
	switch parked, known := v.AnyParked(), finding.Get(v, f.ID()) != nil; {
	case parked && !known:
		return []finding.Finding{f}, nil
	case known && !parked:
		return nil, []string{f.ID()}
	}
	return nil, nil
}
