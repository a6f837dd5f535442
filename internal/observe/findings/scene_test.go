package findings_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/gateway"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// soon stands in for the minutes that a trouble must last.
const soon = 60 * time.Millisecond

// scene is a rig whose replicas raise findings sooner than real ones.
type scene struct {
	*rig.Rig
	t   *testing.T
	log testenv.Log
}

func start(t *testing.T, after time.Duration, o rig.Options) *scene {
	s := &scene{Rig: rig.Start(t, o), t: t}
	for i := range s.Gates {
		s.restart(i, after, o)
	}
	return s
}

func (s *scene) restart(replica int, after time.Duration, o rig.Options) {
	s.Gates[replica].Close()
	g, err := gateway.Start(s.t.Context(), gateway.Options{Settings: s.Settings(), Log: zerolog.New(&s.log), FindingsAfter: after, Tune: o.Tune})
	require.NoError(s.t, err)
	s.t.Cleanup(g.Close)
	s.Gates[replica] = g
}

func (s *scene) logged(text string) int { return s.log.Count(text) }

func (s *scene) timesLogged() int { return s.logged(`"message":"finding"`) }

func (s *scene) seenBy(c rig.Caller) []status.Finding {
	var present status.Status
	reply := c.Get("/pvegate/api/v1/status")
	require.True(s.t, reply.OK(), reply.Reason)
	require.NoError(s.t, json.Unmarshal(reply.Body, &present))
	return present.Findings
}

// repeat does what a client in trouble does, until done.
func (s *scene) repeat(act func(), done func() bool) {
	s.t.Helper()
	ticker := time.NewTicker(rig.PollEvery)
	defer ticker.Stop()
	for act(); !done(); act() {
		select {
		case <-ticker.C:
		case <-s.Ctx.Done():
			require.FailNow(s.t, "the findings never came to be as wanted")
		}
	}
}

func nothing() {}

// find repeats act until there is one finding, of this kind, and it has been logged.
func (s *scene) find(kind finding.Kind, act func()) status.Finding {
	s.t.Helper()
	root := s.Root("")
	var found []status.Finding
	s.repeat(act, func() bool {
		found = s.seenBy(root)
		ofKind := slices.ContainsFunc(found, func(f status.Finding) bool { return f.Kind == string(kind) })
		return ofKind && s.logged(`"kind":"`+string(kind)) > 0
	})
	require.Len(s.t, found, 1)
	return found[0]
}

// cure repeats act until no finding is left.
func (s *scene) cure(act func()) {
	s.t.Helper()
	root := s.Root("")
	s.repeat(act, func() bool { return len(s.seenBy(root)) == 0 })
}

func vm(vmid int, rest string) string { return fmt.Sprintf("nodes/pve1/qemu/%d/%s", vmid, rest) }

func exec(c rig.Caller, vmid int) *pve.Reply {
	return c.Do(http.MethodPost, vm(vmid, "agent/exec"), "command=cloud-init&command=status")
}
