package store

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/job"
)

func TestATaskThatFailsAtOnceIsNotRememberedAsSent(t *testing.T) {
	r := open(t, newStore(t))
	const callers = 40
	for i := range callers {
		call := job.Job{ID: fmt.Sprint(i)}
		call.Asked.Caller, call.Reply.TaskID, call.End.At = fmt.Sprint(i, "@pve"), fmt.Sprint("UPID:", i), r.Now()
		r.Note(call)
		call.End.Outcome, call.End.Exit, call.End.At = job.FailedInProxmox, "no space left", call.End.At.Add(time.Millisecond)
		r.Note(call)
	}
	r.FlushNotes(t.Context())
	outcomes := map[job.State]int{}
	require.NoError(t, r.History(t.Context(), func(_ string, j *job.Job) bool {
		outcomes[j.Standing()]++
		return true
	}))
	require.Equal(t, map[job.State]int{job.Failed: callers}, outcomes)
}
