package engine

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

func TestABorrowedCredentialServesOnlyToRead(t *testing.T) {
	sealer, err := store.NewSealer("a secret that is long enough for the sealer")
	require.NoError(t, err)
	e := &Engine{Options: Options{Ledger: &store.Ledger{Sealer: sealer}}}
	owner, poller := pve.Credential{Token: "owner@pve!a=1"}, pve.Credential{Token: "poller@pve!a=2"}
	job := &core.Job{ID: "one"}
	job.Sealed, job.Borrowed = e.seal(job.ID, Payload{Credential: owner}), e.seal(job.ID, Payload{Credential: poller})

	a, err := e.attemptAt(job)
	require.NoError(t, err)
	require.Equal(t, poller.Token, a.Proxmox.Credential.Token)
	require.Equal(t, owner.Token, a.Payload.Credential.Token)
}
