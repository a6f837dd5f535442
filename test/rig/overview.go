package rig

import (
	"encoding/json"
	"net/http"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin"
	"github.com/pvegate/pvegate/internal/admin/status"
)

// Overview reads the status API, which shows the caller what it may see.
func (c Caller) Overview() (overview status.Status) {
	c.rig.t.Helper()
	reply := c.Get(admin.Root + "status")
	require.Equal(c.rig.t, http.StatusOK, reply.Status, "%s", reply.Body)
	require.NoError(c.rig.t, json.Unmarshal(reply.Body, &overview))
	return overview
}

// AwaitOverview polls the status API until something is true of it.
func (c Caller) AwaitOverview(what string, done func(status.Status) bool) (overview status.Status) {
	c.rig.t.Helper()
	c.rig.Poll(what, func() bool {
		overview = c.Overview()
		return done(overview)
	})
	return overview
}

// Poll waits for something that gives no signal when it changes.
func (r *Rig) Poll(what string, done func() bool) {
	r.t.Helper()
	for !done() {
		require.NoError(r.t, NextPoll(r.Ctx), "waiting until %s", what)
	}
}
