package realclients

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/operate"
	"github.com/pvegate/pvegate/test/testenv"
)

func TestBpgEndsWithTenVMsInItsStateAcross(t *testing.T) {
	t.Parallel()
	bpgHosts(t) // This skips before anything is built.
	program := testenv.Binary(t)
	for name, interruption := range operate.Interruptions {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			one := bpgHosts(t)[:1]
			c := newCluster(t, pace{allocate: 200 * time.Millisecond}, bpgPrivileges)
			service := operate.NewService(t, c.rig, program)
			require.NoError(t, interruption.During(service, vmsPerApply, func(url string) error {
				return one.run(t, endpoint{url, c.gated.ca, c.gated.token}, apply...)
			}))
			requireEveryVM(t, c, one)
		})
	}
}
