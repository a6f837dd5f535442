package differential

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/rig"
)

// whileWatching plays as a direct run does, since there is no queue to look at.
func whileWatching(t *testing.T, s script) *player {
	r := rig.Start(t, rig.Options{Sim: clusterConfig(), Quiet: true, YAML: "mode: watch"})
	return newPlayer(t, s, r.Sim, r.TLS(), r.URL(0))
}

// Two runs of one script can differ where calls race for a lock. So the calls of a run are compared with what
// Proxmox did in that same run, and with a direct run only when they are made one at a time.
func TestInWatchModeEveryReplyIsProxmoxsOwn(t *testing.T) {
	t.Parallel()
	seeds := []uint64{7, 35, 123, 10_001}
	for seed := uint64(10_003); seed < 10_030 && !testing.Short(); seed += 2 {
		seeds = append(seeds, seed, seed-9000)
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			s := generate(seed)
			p := whileWatching(t, s)
			run := p.play(s)
			marked := 0
			for _, c := range run.calls {
				marked += len(c.writes)
				require.LessOrEqual(t, len(c.writes), 1, "%s was repeated", c.request())
				if _, known := p.sim.Task(c.upid); c.upid != "" {
					assert.True(t, known, "%s got a task ID that Proxmox does not know", c.request())
				}
				if len(c.writes) == 1 && !c.abandoned {
					said, _, _ := strings.Cut(c.writes[0].Error, "\n")
					assert.True(t, (said == "" && c.err == nil) || (said != "" && c.says(said)), "%s: Proxmox said %q, and its client got %v", c.request(), said, c.err)
				}
			}
			assert.Len(t, p.sim.Writes(), marked, "a write was added or rewritten")

			directly, watched := direct(t, s), whileWatching(t, s)
			for _, c := range run.calls {
				assert.Equal(t, fmt.Sprint(directly.run(c, c.step)), fmt.Sprint(watched.run(c, c.step)), c.request())
			}
			assert.Equal(t, state(directly.sim), state(watched.sim))
		})
	}
}
