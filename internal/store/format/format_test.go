package format

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/locks"
	"github.com/pvegate/pvegate/internal/core/record"
)

func TestAJobComesBackAsItWasStored(t *testing.T) {
	w := core.newWorld()
	for _, effect := range []job.Effect{0, job.Makes, job.Replaces, job.Removes} {
		for _, phase := range []job.Phase{job.Copying, job.Allocating, job.Silent, job.LockedOut} {
			j := w.copyTo("alice", 500, core.localLane)
			j.State, j.Asked.Effect, j.Attempt.Phase, j.Asked.Source = job.Running, effect, phase, 9000
			j.Take(job.GuestLock(9000), job.Shared)
			j.Take(job.SourceLock(9000), job.Exclusive)
			if phase != job.Copying { // No decision goes by when a copy began.
				j.Attempt.PhaseSince = w.now
			}
			r := &record.Record{Written: w.now, Job: &j}
			stored := core.must(Encode(r))
			require.Equal(t, r, core.must(Decode(core.JobKey(j.ID), stored)))
			require.Contains(t, string(stored), `"locks"`)
			require.NotContains(t, string(core.withoutLocks(stored)), `"locks"`)
			require.Equal(t, r, core.must(Decode(core.JobKey(j.ID), core.withoutLocks(stored))), "its locks follow from its lanes")
		}
	}
}

func TestHoldersKeepTheKeysAndFieldsThatOtherReleasesRead(t *testing.T) {
	const user, since = "alice@pve!ci", `"since":"2030-01-01T00:00:00Z"`
	now, id := core.newWorld().now, job.IDLock(500)
	for _, c := range []struct {
		holder     ids.Hold
		key, field string
	}{
		{ids.Hold{Lock: id, Reason: ids.Reserved, Caller: user, Conn: "c"}, "hold/500", `"hold":{"vmid":500,"kind":"reserved"`},
		{ids.Hold{Lock: id, Reason: ids.Destroyed, Caller: user, Client: core.plain, Job: "j", Checked: now}, "hold/500", `"kind":"destroyed"`},
		{ids.Hold{Lock: id, Reason: ids.Abandoned, Caller: user}, "hold/500", `"kind":"failed"`},
		{ids.Hold{Lock: id, Reason: ids.Created, Caller: user}, "hold/500", `"kind":"created"`},
		{ids.Hold{Lock: id, Reason: ids.LostClaim, Caller: user, Detail: "a/b"}, "guard/500/" + user + "/a/b", `"guard":{}`},
		{ids.Hold{Lock: id, Reason: ids.Remembers, Caller: user}, "guard/500/" + user, `"guard":{"replaced":true}`},
		{ids.Hold{Lock: id, Reason: ids.GotError, Caller: user}, "erred/500/" + user, since},
		{ids.Hold{Lock: job.NodeLock("pve1"), Reason: locks.NodeDown}, "down/pve1", since},
		{ids.Hold{Lock: id, Reason: ids.OwnsVolume, Caller: user, Detail: "tank:500/a"}, "holder/id/500/volumes/" + user + "/tank:500/a", `"lock_holder"`},
		{ids.Hold{Lock: id, Reason: ids.Checking, Caller: user}, "holder/id/500/checking/" + user + "/", `"lock_holder"`},
	} {
		c.holder.Since, c.holder.Until = now, now.Add(time.Minute)
		r := &record.Record{Written: now, Expires: c.holder.Until, Holder: &c.holder}
		stored := core.must(Encode(r))
		require.Equal(t, c.key, Key(&c.holder))
		require.Contains(t, string(stored), c.field)
		require.Equal(t, r, core.must(Decode(c.key, stored)))
	}
}

func TestARecordThatCannotBeReadSaysWhatToDo(t *testing.T) {
	_, err := Decode("job/1", []byte(`{"format":2,"job":"of another shape"}`))
	require.ErrorContains(t, err, "run a newer pvegate")
	_, err = Decode("job/1", []byte(`{"format":1,"job":`))
	require.ErrorContains(t, err, "restore the store from a backup")
}
