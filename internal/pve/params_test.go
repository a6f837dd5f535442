package pve

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestJSONThatProxmoxRefusesIsAnError(t *testing.T) {
	for _, body := range []string{``, `[]`, `"a"`, `1`, `{"a":1`, `{"a":1}x`, `{"a":"\ud800"}`, `{"a":"\udc00"}`, `{"\ud800\u0041":1}`} {
		_, err := ParseParams("", "application/json", []byte(body))
		require.Error(t, err, body)
	}
}

func TestAWholeSurrogatePairIsOneCharacter(t *testing.T) {
	params, err := ParseParams("", "application/json", []byte(`{"a":"\ud83d\ude00"}`))
	require.NoError(t, err)
	require.Equal(t, Params{"a": "\U0001F600"}, params)
}
