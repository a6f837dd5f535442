package status

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pvegate/pvegate/internal/core/job"
)

// stepsOf lists the steps of a job that has several. It leaves out the undo steps until they are needed.
func stepsOf(j *job.Job) (steps []Step) {
	if len(j.Steps) < 2 {
		return nil
	}
	for i, step := range j.Steps {
		state := stateOfStep(j, i)
		if step.Undo && (!j.Step().Undo || state == "skipped") {
			break
		}
		call, node := cmp.Or(step.Kind, j.Asked.Kind), cmp.Or(step.Node, j.Asked.Node)
		text := strings.ReplaceAll(strings.TrimPrefix(call, j.Asked.GuestType+"-"), "-", " ")
		switch next := nodeAfter(j, i); {
		case step.Undo:
			text = "undo: " + text + " on " + node
		case next != node:
			text += " to " + next
		default:
			text += " on " + node
		}
		steps = append(steps, Step{Call: call, Node: node, Text: text, State: state, Undo: step.Undo})
	}
	return steps
}

// nodeAfter returns the node on which a step leaves the guest.
func nodeAfter(j *job.Job, i int) string {
	if i+1 < len(j.Steps) && !j.Steps[i+1].Undo {
		return cmp.Or(j.Steps[i+1].Node, j.Asked.Node)
	}
	return j.EndsOn()
}

func stateOfStep(j *job.Job, i int) string {
	afterFailure := slices.ContainsFunc(j.Steps[:i], func(s job.Step) bool { return s.Failed })
	switch step := j.Steps[i]; {
	case step.Failed:
		return "failed"
	case afterFailure && !step.Undo, i > j.At && j.Finished():
		return "skipped"
	case i < j.At, j.Finished():
		return "done"
	case i == j.At:
		return "current"
	}
	return "pending"
}

var stepMarks = map[string]string{"done": " ✓", "failed": " ✗", "current": " (now)", "skipped": " (not run)"}

// StepsText returns the steps as they follow a job's state in a terminal, or "" for a job of one step.
func (j Job) StepsText() string {
	if len(j.Steps) == 0 {
		return ""
	}
	texts := make([]string, len(j.Steps))
	for i, step := range j.Steps {
		texts[i] = step.Text + stepMarks[step.State]
	}
	return " [" + strings.Join(texts, ", ") + "]"
}
