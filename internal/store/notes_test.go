package store

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
)

func TestATaskThatFailsAtOnceIsNotRememberedAsSent(t *testing.T) {
	r := open(t, newStore(t))
	const callers = 40
	for i := range callers {
		call := core.Job{ID: fmt.Sprint(i)}
		call.Caller, call.TaskID, call.Ended = fmt.Sprint(i, "@pve"), fmt.Sprint("UPID:", i), r.Now()
		r.Note(call)
		call.Cause, call.Exit, call.Ended = core.ByProxmox, "no space left", call.Ended.Add(time.Millisecond)
		r.Note(call)
	}
	r.FlushNotes(t.Context())
	outcomes := map[string]int{}
	require.NoError(t, r.History(t.Context(), func(_ string, j *core.Job) bool {
		outcomes[j.Outcome()]++
		return true
	}))
	require.Equal(t, map[string]int{string(core.Failed): callers}, outcomes)
}
