package status

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/job"
)

// after returns a protected guest's clone to pve2 once its steps have ended so: + for a success, and - for a failure.
func after(ends string, control job.Control) *job.Job {
	j := &job.Job{
		State: job.Running, Control: control, Asked: job.Request{Kind: "qemu-clone", GuestType: "qemu", Node: "pve1", Home: "pve2"},
		Steps: []job.Step{
			{}, {Kind: "qemu-migrate", Node: "pve1"}, {Kind: "qemu-move-disk", Node: "pve2"},
			{Kind: "qemu-config", Node: "pve1", Undo: true}, {Kind: "qemu-destroy", Node: "pve1", Undo: true},
		},
	}
	for _, sign := range ends {
		if end, over := j.Advance(job.End{Outcome: map[rune]job.Outcome{'+': job.Succeeded, '-': job.FailedInProxmox}[sign]}); over {
			j.Finish(end)
		}
	}
	return j
}

func shownSteps(j *job.Job) string { return Job{Steps: stepsOf(j)}.StepsText() }

func TestEachStepShowsHowItStands(t *testing.T) {
	for ends, want := range map[string]string{
		"":      "clone on pve1 (now), migrate to pve2, move disk on pve2",
		"+":     "clone on pve1 ✓, migrate to pve2 (now), move disk on pve2",
		"+++":   "clone on pve1 ✓, migrate to pve2 ✓, move disk on pve2 ✓",
		"-":     "clone on pve1 ✗, migrate to pve2 (not run), move disk on pve2 (not run)",
		"+-":    "clone on pve1 ✓, migrate to pve2 ✗, move disk on pve2 (not run), undo: config on pve1 (now), undo: destroy on pve1",
		"++-++": "clone on pve1 ✓, migrate to pve2 ✓, move disk on pve2 ✗, undo: config on pve1 ✓, undo: destroy on pve1 ✓",
		"++-+-": "clone on pve1 ✓, migrate to pve2 ✓, move disk on pve2 ✗, undo: config on pve1 ✓, undo: destroy on pve1 ✗",
		"++--":  "clone on pve1 ✓, migrate to pve2 ✓, move disk on pve2 ✗, undo: config on pve1 ✗, undo: destroy on pve1 (now)",
	} {
		require.Equal(t, " ["+want+"]", shownSteps(after(ends, job.Control{})), ends)
	}
	require.Equal(t, " [clone on pve1 ✓, migrate to pve2 ✗, move disk on pve2 (not run)]", shownSteps(after("+-", job.Control{NoUndo: true})))
}

func TestAJobOfOneStepShowsNone(t *testing.T) {
	require.Empty(t, shownSteps(queued(0, "vm").Job("0")))
}
