package observe

import (
	"time"

	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/observe/finding"
)

// LogEvent writes one line for a decision.
func LogEvent(log zerolog.Logger, e event.Event) {
	if e.Decision == finding.Raised { // Package findings logs that, with its cause and cure.
		return
	}
	level := zerolog.InfoLevel
	switch e.Decision {
	case event.JobFailed, event.JobRefused, event.JobUnwatched, event.DiskOrphaned, event.IDExhausted:
		level = zerolog.WarnLevel
	}
	line := log.WithLevel(level).Str("caller", e.Caller)
	if e.VMID != 0 {
		line = line.Int("vmid", e.VMID)
	}
	if j := e.Job; j != nil {
		line = line.Str("job", j.ID).Str("call", j.Asked.Kind).Str("lane", j.LaneNames()).Str("wait", e.Wait.Round(time.Millisecond).String())
	}
	if e.Detail != "" {
		line = line.Str("detail", e.Detail)
	}
	line.Msg(string(e.Decision))
}
