package format

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/record"
)

func TestAJobComesBackAsItWasStored(t *testing.T) {
	j := endedClone()
	j.State, j.End, j.Attempt = job.Running, job.End{}, job.Attempt{Owner: "a", Epoch: 2, Phase: job.Silent, PhaseSince: j.Asked.At}
	j.Take(job.GuestLock(9000), job.Shared)
	j.Steps = append(j.Steps, job.Step{Kind: "qemu-destroy", Sealed: []byte{1}, Undo: true})
	r := &record.Record{Written: j.Asked.At, Expires: j.Asked.At.Add(time.Hour), Value: j}
	stored, err := Encode(r)
	require.NoError(t, err)
	decoded, err := Decode(core.JobKey(j.ID), stored)
	require.NoError(t, err)
	require.Equal(t, r, decoded)
}

func TestARecordOfAnUnknownFamilyIsKeptAsItIs(t *testing.T) {
	const stored = `{"format":2,"written":"2030-01-01T00:00:00Z","value":{"a":[1]}}`
	r, err := Decode("later/1", []byte(stored))
	require.NoError(t, err)
	again, err := Encode(r)
	require.NoError(t, err)
	require.Equal(t, stored, string(again))
}
