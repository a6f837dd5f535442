package observe

import (
	"time"

	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/core"
)

// LogEvent writes one line for a decision.
func LogEvent(log zerolog.Logger, e core.Event) {
	if e.Decision == core.FindingRaised { // Package findings logs that, with its cause and cure.
		return
	}
	level := zerolog.InfoLevel
	switch e.Decision {
	case core.JobFailed, core.JobRefused, core.JobUnwatched, core.DiskOrphaned, core.IDExhausted:
		level = zerolog.WarnLevel
	}
	line := log.WithLevel(level).Str("caller", e.Caller)
	if e.VMID != 0 {
		line = line.Int("vmid", e.VMID)
	}
	if j := e.Job; j != nil {
		line = line.Str("job", j.ID).Str("call", j.Kind).Str("lane", j.LaneNames()).Str("wait", e.Wait.Round(time.Millisecond).String())
	}
	if e.Detail != "" {
		line = line.Str("detail", e.Detail)
	}
	line.Msg(string(e.Decision))
}
