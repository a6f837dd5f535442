package released

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/testenv"
)

func TestTheReleaseWorksBesideAnOutboxAndLeavesItWhole(t *testing.T) {
	if *againstRelease {
		t.Skip("the release sends no notifications")
	}
	t.Parallel()
	old, current := release(t), today(t)
	s, inbox := newSite(t, redis), testenv.NewInbox(t)
	inbox.Down.Store(true)
	notifying := s.serve(current, "PVEGATE_NOTIFY="+inbox.URL)
	notifying.client(ci, terraform).tryClone(500, "absent")
	notifying.await("a notification was not delivered, and will be sent again", 1)
	notifying.stop()

	c := s.serve(old).client(ci, terraform)
	require.Equal(t, "OK", c.wait(c.clone(501, "single")))

	inbox.Down.Store(false)
	s.serve(current, "PVEGATE_NOTIFY="+inbox.URL)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	inbox.Until(ctx, "guest 500")
}
