package admin_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin"
	"github.com/pvegate/pvegate/internal/pve"
)

func TestAReleaseLeavesAnIDThatHasPassedToAnotherCaller(t *testing.T) {
	s := startTenants(t)
	holdOf := func(vmid int) pve.Params {
		for _, hold := range read[struct{ IDs []pve.Params }](t, s.root, "status").IDs {
			if hold.Int("vmid", 0) == vmid {
				return hold
			}
		}
		return nil
	}
	require.True(t, s.tenant.Check(600).OK())
	require.True(t, s.tenant.Check(601).OK())
	shown, other := holdOf(600)["mark"], holdOf(601)["mark"]
	require.True(t, post(s.tenant, "ids/600/release?mark="+shown).OK())
	require.True(t, s.root.Check(600).OK())

	refusal := post(s.root, "ids/600/release?mark="+shown)
	require.Equal(t, http.StatusConflict, refusal.Status)
	require.Contains(t, string(refusal.Body), "now held for root@pam")
	require.NotContains(t, string(post(s.tenant, "ids/600/release?mark="+shown).Body), "root")
	changes := changeMany(t, s.root, "ids/release", `{"ids":[600,601],"marks":{"600":%q,"601":%q}}`, shown, other)
	require.Equal(t, "Released 1 ID, and left 1.", changes.Message)

	for _, query := range []string{"mark=", "marks=" + shown, "mark=%zz"} {
		require.Equal(t, http.StatusBadRequest, post(s.root, "ids/600/release?"+query).Status, query)
	}
	for _, body := range []string{`{"ids":[600],"marks":{"600":""}}`, fmt.Sprintf(`{"range":"600-600","marks":{"600":%q}}`, shown)} {
		require.Equal(t, http.StatusBadRequest, s.root.Do(http.MethodPost, admin.Root+"ids/release", body).Status, body)
	}
	require.Equal(t, "root@pam!root", holdOf(600)["caller"])
	require.Nil(t, holdOf(601))
}
