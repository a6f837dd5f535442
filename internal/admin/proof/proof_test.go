package proof

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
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

func TestAProofCoversTheBodyAndLeavesItToBeRead(t *testing.T) {
	c := NewChecker("key")
	for body, good := range map[string]bool{`{"dry_run":true}`: true, `{}`: false, "": false} {
		refusal, r := http.Header{}, httptest.NewRequest(http.MethodPost, "/jobs/cancel", strings.NewReader(`{"dry_run":true}`))
		c.Challenge(refusal)
		require.True(t, Answer(r, refusal, "key"))
		r.Body = io.NopCloser(strings.NewReader(body))
		require.Equal(t, good, c.Check(r))
		left, _ := io.ReadAll(r.Body)
		require.Equal(t, body, string(left))
	}
}
