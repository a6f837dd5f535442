package config

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestChangesGoByValueAndNotBySpelling(t *testing.T) {
	before := mustLoad(t, "--upstream=pve1", "--copies=a=1,b=2", "--queue-wait=1d")
	live, restart := before.Changes(mustLoad(t, "--upstream=https://pve1:8006/", "--copies=b=2,a=1", "--queue-wait=24h", "--listen=8006"))
	require.Empty(t, append(live, restart...))

	live, restart = before.Changes(mustLoad(t, "--upstream=pve2", "--copies=a=1,b=3", "--queue-wait=1d", "--listen=8007", "--redis-url=redis://a"))
	require.Equal(t, []string{"upstream", "copies"}, live)
	require.Equal(t, []string{"listen", "redis-url"}, restart)
}

func TestNoSecretIsAmongTheRules(t *testing.T) {
	rules := mustLoad(t).Rules()
	require.Contains(t, rules, callersKey)
	for _, st := range new(Settings).table() {
		if st.secret {
			require.NotContains(t, rules, st.name)
		}
	}
}
