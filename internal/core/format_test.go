package core

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAJobComesBackAsItWasStored(t *testing.T) {
	w := newWorld()
	for _, effect := range []Effect{0, Makes, Replaces, Removes} {
		for _, phase := range []Phase{Copying, Allocating, Silent, LockedOut} {
			j := w.copyTo("alice", 500, localLane)
			j.State, j.Effect, j.Phase, j.Source = Running, effect, phase, 9000
			j.Take(GuestLock(9000), Shared)
			j.Take(SourceLock(9000), Exclusive)
			if phase != Copying { // No decision goes by when a copy began.
				j.PhaseSince = w.now
			}
			r := &Record{Written: w.now, Job: &j}
			stored := must(r.Encode())
			require.Equal(t, r, must(Decode(JobKey(j.ID), stored)))
			require.Contains(t, string(stored), `"locks"`)
			require.NotContains(t, string(withoutLocks(stored)), `"locks"`)
			require.Equal(t, r, must(Decode(JobKey(j.ID), withoutLocks(stored))), "its locks follow from its lanes")
		}
	}
}

func TestHoldersKeepTheKeysAndFieldsThatOtherReleasesRead(t *testing.T) {
	const user, since = "alice@pve!ci", `"since":"2030-01-01T00:00:00Z"`
	now, id := newWorld().now, IDLock(500)
	for _, c := range []struct {
		holder     Holder
		key, field string
	}{
		{Holder{Lock: id, Reason: Reserved, Caller: user, Conn: "c"}, "hold/500", `"hold":{"vmid":500,"kind":"reserved"`},
		{Holder{Lock: id, Reason: Destroyed, Caller: user, Client: plain, Job: "j", Checked: now}, "hold/500", `"kind":"destroyed"`},
		{Holder{Lock: id, Reason: Abandoned, Caller: user}, "hold/500", `"kind":"failed"`},
		{Holder{Lock: id, Reason: Created, Caller: user}, "hold/500", `"kind":"created"`},
		{Holder{Lock: id, Reason: LostClaim, Caller: user, Detail: "a/b"}, "guard/500/" + user + "/a/b", `"guard":{}`},
		{Holder{Lock: id, Reason: Remembers, Caller: user}, "guard/500/" + user, `"guard":{"replaced":true}`},
		{Holder{Lock: id, Reason: GotError, Caller: user}, "erred/500/" + user, since},
		{Holder{Lock: NodeLock("pve1"), Reason: NodeDown}, "down/pve1", since},
		{Holder{Lock: id, Reason: OwnsVolume, Caller: user, Detail: "tank:500/a"}, "holder/id/500/volumes/" + user + "/tank:500/a", `"lock_holder"`},
		{Holder{Lock: id, Reason: Checking, Caller: user}, "holder/id/500/checking/" + user + "/", `"lock_holder"`},
	} {
		c.holder.Since, c.holder.Until = now, now.Add(time.Minute)
		r := &Record{Written: now, Expires: c.holder.Until, Holder: &c.holder}
		stored := must(r.Encode())
		require.Equal(t, c.key, c.holder.key())
		require.Contains(t, string(stored), c.field)
		require.Equal(t, r, must(Decode(c.key, stored)))
	}
}

func TestARecordThatCannotBeReadSaysWhatToDo(t *testing.T) {
	_, err := Decode("job/1", []byte(`{"format":2,"job":"of another shape"}`))
	require.ErrorContains(t, err, "run a newer pvegate")
	_, err = Decode("job/1", []byte(`{"format":1,"job":`))
	require.ErrorContains(t, err, "restore the store from a backup")
}
