package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
)

func TestLogsAreJSONOffATerminal(t *testing.T) {
	var out bytes.Buffer
	log := Logger(&out, zerolog.InfoLevel, "auto")
	log.Debug().Msg("hidden")
	log.Info().Int("vmid", 100).Msg("reserved")

	var line struct {
		Time    time.Time
		Message string
		VMID    int
	}
	require.NoError(t, json.Unmarshal(out.Bytes(), &line))
	require.Equal(t, "reserved", line.Message)
	require.Equal(t, 100, line.VMID)
	require.WithinDuration(t, time.Now(), line.Time, time.Minute)
}

func TestUsersTextCannotSteerATerminal(t *testing.T) {
	const name = "vm\n\x1b[2J\u009b\u202e\r"
	var out bytes.Buffer
	log := Logger(&out, zerolog.InfoLevel, "text")
	log.Warn().Str("name", name).Str("caller", name).Strs("names", []string{name}).Int("vmid", 100).Err(errors.New(name)).Msg(name)

	line := strings.TrimSuffix(out.String(), "\n")
	require.Equal(t, -1, strings.IndexFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }), line)
	require.Contains(t, line, `WRN vm\n\x1b[2J`)
	require.Contains(t, line, "vmid=100")
}

func TestTheCallerIsAFieldLikeAnyOther(t *testing.T) {
	var out bytes.Buffer
	log := Logger(&out, zerolog.InfoLevel, "text")
	log.Info().Str("caller", "a@pve!t").Msg("reserved")
	require.Contains(t, out.String(), "INF reserved caller=a@pve!t")
}
