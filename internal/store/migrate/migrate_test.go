package migrate

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/core/locks"
	"github.com/pvegate/pvegate/internal/core/record"
	"github.com/pvegate/pvegate/internal/store/format"
)

// Package test/released has whole stores that the releases wrote. These tests are for the records that those lack.

const then, soon = `"2030-01-01T00:00:00Z"`, `"2030-01-01T00:10:00Z"`

var now = time.Date(2030, 1, 1, 0, 1, 0, 0, time.UTC)

// migrated takes the fields of old records by key. A job's payload is "sealed" by putting its place in front.
func migrated(t *testing.T, fields map[string]string) map[string][]byte {
	stored := map[string][]byte{}
	for key, text := range fields {
		stored[key] = []byte(`{"format":1,"written":` + then + `,` + text + `}`)
	}
	unseal := func(place string, sealed []byte) ([]byte, error) {
		if plain, ok := strings.CutPrefix(string(sealed), place); ok {
			return []byte(plain), nil
		}
		return nil, errors.New("sealed for another place")
	}
	result, err := Live(stored, now, unseal)
	require.NoError(t, err)
	again, err := Live(result, now.Add(time.Hour), unseal)
	require.NoError(t, err)
	require.Equal(t, result, again, "new records are left alone")
	return result
}

func viewOf(t *testing.T, fields map[string]string) core.View {
	state := core.NewState()
	for key, value := range migrated(t, fields) {
		r, err := format.Decode(key, value)
		require.NoError(t, err)
		state.Put(key, r)
	}
	return state.At(now, new(limits.Default()))
}

func TestEachRecordGetsItsKeyAndKeepsItsValue(t *testing.T) {
	const since, times = `"since":` + then, `"since":` + then + `,"until":` + soon
	for _, c := range []struct{ oldKey, old, key, value string }{
		{"used/0", `"used":{"page":0,"bits":"AQ=="}`, "used/0", `{"page":0,"bits":"AQ=="}`},
		{"occupied/1", `"occupied":{"page":1,"bits":"AQ=="}`, "occupied/1", `{"page":1,"bits":"AQ=="}`},
		{"cursor/100-200", `"cursor":0`, "cursor/100-200", `0`},
		{"flow/pve1/a", `"flow":{"knee":2}`, "flow/pve1/a", `{"knee":2}`},
		{"refusals/a@pve", `"refusals":{"a@pve!t":7}`, "refusals/a@pve", `{"a@pve!t":7}`},
		{"outbox", `"outbox":{"first":1,"next":3}`, "outbox", `{"first":1,"next":3}`},
		{"outbox/notice/2", `"notice":{"title":"t","cause":"c","cure":"u"}`, "notice/2", `{"title":"t","cause":"c","cure":"u"}`},
		{"outbox/delivered/abc", `"cursor":2`, "delivered/abc", `2`},
		{"outbox/resting/abc", since, "resting/abc", `{}`},
		{"restoring", since, "repairing", `{}`},
		{"drain", since, "drain", `{}`},
		{"lease/R", since, "lease/R", `{}`},
		{"served/pve1/a/b@pve", since, "served/pve1/a/b@pve", `{}`},
		{"sealed/certs/self-signed", `"sealed":"AQI="`, "sealed/certs/self-signed", `"AQI="`},
		{
			"events/1", `"report":{"replica":"R","events":[{"decision":"done","job":"a"},{"decision":"failed","cause":"node-down"},{"decision":"reserved","vmid":5}]}`,
			"events/1", `{"replica":"R","events":[{"decision":"done","job":"a","outcome":"done"},{"decision":"failed","outcome":"node-down"},{"decision":"reserved","vmid":5}]}`,
		},
		{
			"hold/500", `"hold":{"vmid":500,"kind":"destroyed","caller":"a@pve","client":"go","job":"j","conn":"c","seen":true,"asked":` + then + `,` + since + `}`,
			"hold/500", `{"vmid":500,"reason":"destroyed","caller":"a@pve","client":"go","job":"j","conn":"c","seen":true,"checked":` + then + `,` + times + `}`,
		},
		{"guard/500/a@pve/x/y", `"guard":{}`, "hold/500/lost-claim/a@pve/x/y", `{"vmid":500,"reason":"lost-claim","caller":"a@pve","detail":"x/y",` + times + `}`},
		{"guard/500/a@pve", `"guard":{"replaced":true}`, "hold/500/remembers/a@pve/", `{"vmid":500,"reason":"remembers","caller":"a@pve",` + times + `}`},
		{"erred/500/a@pve", since, "hold/500/got-error/a@pve/", `{"vmid":500,"reason":"got-error","caller":"a@pve",` + times + `}`},
		{
			"holder/id/500/volumes//tank:500/a", `"lock_holder":{"lock":{"kind":"id","guest":500},"reason":"volumes","detail":"tank:500/a",` + times + `}`,
			"hold/500/volumes//tank:500/a", `{"vmid":500,"reason":"volumes","detail":"tank:500/a",` + times + `}`,
		},
		{"down/pve2", since, "obstacle/node/pve2/node-down", `{"lock":{"kind":"node","node":"pve2"},"reason":"node-down",` + times + `}`},
	} {
		result := migrated(t, map[string]string{c.oldKey: `"expires":` + soon + `,` + c.old})
		require.Equal(t, []string{c.key}, slices.Collect(maps.Keys(result)))
		require.JSONEq(t, `{"format":2,"written":`+then+`,"expires":`+soon+`,"value":`+c.value+`}`, string(result[c.key]), c.oldKey)
		family, _, _ := strings.Cut(c.key, "/")
		require.Contains(t, slices.Collect(record.Families()), family)
		_, err := format.Decode(c.key, result[c.key])
		require.NoError(t, err)
	}
}

func TestAnObstacleIsFoundWhereTheCoreLooksForIt(t *testing.T) {
	v := viewOf(t, map[string]string{"holder/room/pve1/a/full//": `"lock_holder":{"lock":{"kind":"room","node":"pve1","storage":"a"},"reason":"full","room":9}`})
	require.EqualValues(t, 9, v.Locks().Obstacle(job.RoomLock(job.Lane{Node: "pve1", Storage: "a"}), locks.Full).Room)
}

func TestWhatOnlyOldReplicasNeededIsDropped(t *testing.T) {
	require.Empty(t, migrated(t, map[string]string{
		"roll":                         `"roll":{"R":{"host":"h"}}`,
		"holder/guest/500/in-flight//": `"lock_holder":{"lock":{"kind":"guest","guest":500},"reason":"in-flight"}`,
		"dormant/500":                  `"expires":` + then + `,"dormant":{"id":"a","state":"running"}`,
		BaitKey:                        `"since":` + then,
	}))
}

func TestADamagedRecordIsNamed(t *testing.T) {
	_, err := Live(map[string][]byte{"job/a": []byte(`{"format":1,"job":{"vmid":"x"}}`)}, now, nil)
	require.ErrorContains(t, err, `record "job/a" is damaged`)
}

// oldCall returns the fields of a job on guest 500. Jobs arrive in the order of their IDs.
func oldCall(id, kind, state, payload, more string) string {
	sealed, _ := json.Marshal([]byte(core.JobKey(id) + payload))
	return fmt.Sprintf(`{"id":%q,"kind":%q,"state":%q,"caller":"a@pve","node":"pve1","guest_type":"qemu","vmid":500,"upid":"UPID:%s",`+
		`"locks":[{"kind":"guest","guest":500,"alone":true}],"request":%s%s}`, id, kind, state, id, sealed, more)
}

func jobOf(t *testing.T, kind, state, payload, more string) *job.Job {
	return viewOf(t, map[string]string{"job/a": `"job":` + oldCall("a", kind, state, payload, more)}).Job("a")
}

func TestPhasesAndOutcomesGetTheirNames(t *testing.T) {
	for more, want := range map[string]job.Phase{
		``: job.Copying, `,"turn":` + then: job.Allocating, `,"blind":` + then: job.Silent,
		`,"needs_watcher":true,"blind":` + then: job.LockedOut, `,"watcher":"AQ=="`: job.LockedOut,
	} {
		j := jobOf(t, "qemu-clone", "running", "{}", `,"owner":"R"`+more)
		require.Equal(t, want, j.Attempt.Phase, more)
		require.Equal(t, want == job.LockedOut, j.Attempt.Owner == "", more)
	}
	require.Empty(t, jobOf(t, "qemu-clone", "queued", "{}", "").Attempt.Phase)
	require.Equal(t, job.Succeeded, jobOf(t, "qemu-clone", "done", "", "").End.Outcome)
	require.Equal(t, job.IDTaken, jobOf(t, "qemu-clone", "failed", "", `,"cause":"id-taken"`).End.Outcome)
	require.Equal(t, job.Replaces, jobOf(t, "qemu-create", "queued", "{}", `,"claims":true,"overwrites":true`).Asked.Effect)
	asked := jobOf(t, "qemu-config", "queued", "{}", `,"patience":5`).Asked
	require.True(t, asked.Synchronous)
	require.EqualValues(t, 5, asked.MaxStorageWait)
}

func TestACallThatWasSentAtOnceIsWatchedAndNeverRepeated(t *testing.T) {
	v := viewOf(t, map[string]string{"dormant/500": `"expires":` + soon + `,"dormant":` + oldCall("a", "qemu-start", "running", "{}", `,"epoch":1,"tasks":["UPID:a"]`)})
	j := v.JobByTask("UPID:a")
	require.True(t, j.Quiet())
	require.True(t, j.Control.NoRepeat)
	require.True(t, v.HasWorkFor("new", true), "a replica takes it up")
	require.Zero(t, v.Records().Set.Record(core.JobKey("a")).Expires)
}

func TestAJobsHomeComesFromItsSealedCall(t *testing.T) {
	for _, c := range [][3]string{
		{"qemu-clone", `{"trace":{"home":"pve2"}}`, "pve2"},
		{"qemu-clone", `{}`, "pve1"},
		{"qemu-migrate", `{"request":{"target":"/x?target=pve3"}}`, "pve3"},
		{"qemu-migrate", `{"request":{"target":"/x","content_type":"application/json","body":"eyJ0YXJnZXQiOiJwdmU0In0="}}`, "pve4"},
		{"qemu-migrate", `does not open`, "pve1"},
	} {
		require.Equal(t, c[2], jobOf(t, c[0], "queued", c[1], "").EndsOn(), c[1])
	}
}

func TestAStopSpoilsOnlyWhatWouldUndoIt(t *testing.T) {
	stop := jobOf(t, "qemu-stop", "queued", "{}", "")
	for kind, spoilt := range map[string]bool{
		"qemu-start": true, "qemu-reboot": true, "qemu-rollback": true, "qemu-pause": true,
		"qemu-clone": false, "qemu-config": false, "qemu-snapshot": false, "qemu-resize": false, "qemu-destroy": false, "backup": false, "qemu-incoming": false,
	} {
		j := jobOf(t, kind, "queued", "{}", "")
		require.Equal(t, spoilt, stop.Spoils(j), kind)
		require.False(t, j.Asked.Emergency, kind)
	}
	require.Equal(t, job.Touch{Changes: job.Disks}, jobOf(t, "qemu-stop", "queued", "{}", `,"touch":{"changes":64}`).Asked.Touch, "a stored one stands")
}

func TestAStopIsAnEmergencyUnlessItsGuestIsStillToBeMade(t *testing.T) {
	for ahead, emergency := range map[string]bool{``: true, `,"claims":true`: false} {
		v := viewOf(t, map[string]string{
			"job/a": `"job":` + oldCall("a", "qemu-create", "queued", "{}", ahead),
			"job/b": `"job":` + oldCall("b", "qemu-stop", "queued", "{}", ""),
		})
		require.Equal(t, emergency, v.Job("b").Asked.Emergency)
	}
}

func TestAJobOfTheFirstReleaseGetsLocksFromItsLanes(t *testing.T) {
	lane := job.Lane{Node: "pve1", Storage: "a"}
	j := viewOf(t, map[string]string{"job/a": `"job":{"id":"a","state":"queued","kind":"lxc-clone","node":"pve1","guest_type":"lxc","vmid":500,"source":900,` +
		`"class":3,"retries":true,"lanes":[{"guest":900},{"node":"pve1","storage":"a"}]}`}).Job("a")
	require.Equal(t, []job.Need{
		{Lock: job.NodeLock("pve1")}, {Lock: job.GuestLock(500), Alone: true}, {Lock: job.GuestLock(900)},
		{Lock: job.SourceLock(900), Alone: true}, {Lock: job.CopyLock(lane)}, {Lock: job.StorageLock(lane)},
	}, j.Step().Locks)
}

func TestTheSignOfLifeNoLongerExpires(t *testing.T) {
	result := migrated(t, map[string]string{"alive": `"expires":` + then + `,"since":` + then})
	require.JSONEq(t, `{"format":2,"written":`+then+`,"value":{}}`, string(result["alive"]))
}
