package proof

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func signed(t *testing.T, c *Checker, secret string) *http.Request {
	refusal, r := http.Header{}, httptest.NewRequest(http.MethodPost, "/drain", nil)
	c.Challenge(refusal)
	require.True(t, Answer(r, refusal, secret))
	require.NotContains(t, r.Header.Get("Authorization"), secret)
	return r
}

func TestAProofIsGoodForOneRequestToOneReplicaOnce(t *testing.T) {
	const secret = "the secret key"
	c := NewChecker(secret)
	require.False(t, c.Check(httptest.NewRequest(http.MethodPost, "/drain", nil)))
	require.False(t, c.Check(signed(t, c, "another key")))

	r := signed(t, c, secret)
	for _, other := range []*http.Request{httptest.NewRequest(http.MethodPost, "/resume", nil), httptest.NewRequest(http.MethodGet, "/drain", nil)} {
		other.Header = r.Header
		require.False(t, c.Check(other))
	}
	require.False(t, NewChecker(secret).Check(r))
	require.True(t, c.Check(r))
	require.False(t, c.Check(r))

	late := signed(t, c, secret)
	c.born = c.born.Add(-2 * goodFor)
	require.False(t, c.Check(late))
	require.False(t, c.Check(r), "it stays spent once it is forgotten")
	require.Empty(t, c.spent)
}
