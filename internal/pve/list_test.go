package pve

import (
	"bufio"
	"encoding/json"
	"html"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

func entriesOf(body io.Reader) (entries []string, total int, err error) {
	list := readList(io.NopCloser(body))
	for entry := range list.Entries() {
		entries = append(entries, string(entry))
	}
	return entries, list.Total, list.Err()
}

func TestAListIsReadAsEncodingJSONReadsItHoweverItArrives(t *testing.T) {
	t.Parallel()
	for _, body := range []string{
		`{"data":[]}`, `{"data":null}`, `{"total":12345,"data":[{"a":1}]}`, `{"data":[{"a":1},{"b":[2,{"c":3}]}],"total":0}`,
		`{"changes":{"data":[1]},"data":[{"name":"]},{\"\\"},{"name":"\\"},17,"]",null,[]],"success":1}`,
		"{\n  \"data\" : [\n  { \"a\" : 1 } ,\n {} ]\n}\n",
		`{"data":[{"a":"}","b":["x"]},{"a":"{"},{"a":"\"}"},{"a":"\"","b":"}"},{"a":[{}],"b":1}]}`,
		`{"data":[{"long":"` + strings.Repeat("x", 2*usualEntry) + `"},{}]}`,
	} {
		var want Envelope[[]json.RawMessage]
		require.NoError(t, json.Unmarshal([]byte(body), &want))
		for _, reader := range []io.Reader{strings.NewReader(body), iotest.OneByteReader(strings.NewReader(body)), iotest.DataErrReader(strings.NewReader(body))} {
			entries, total, err := entriesOf(reader)
			require.NoError(t, err, body)
			require.Equal(t, want.Total, total, body)
			require.Len(t, entries, len(want.Data), body)
			for i, entry := range entries {
				require.Equal(t, string(want.Data[i]), entry)
			}
		}
	}
}

func TestHalfAListIsAnError(t *testing.T) {
	t.Parallel()
	const whole = `{"data":[{"a":"}"},{"b":2}],"total":25}`
	for end := range len(whole) {
		_, _, err := entriesOf(strings.NewReader(whole[:end]))
		require.Error(t, err, whole[:end])
	}
	for _, body := range []string{`<html>`, `[{}]`, `{"data":{"a":1}}`, `{"data":[{"a":"` + strings.Repeat("x", longestEntry) + `"}]}`} {
		_, _, err := entriesOf(strings.NewReader(body))
		require.Error(t, err, body[:min(len(body), 20)])
	}
}

func TestAnEntrysFieldIsSetAndTheRestIsKept(t *testing.T) {
	t.Parallel()
	entry := Entry(`{"tags":"\"name\":x","vmid":"100","cpu":0.10,"name":"old"}`)
	require.Equal(t, 100, entry.Int("vmid"))
	require.Equal(t, `{"tags":"\"name\":x","vmid":"100","cpu":0.10,"name":"a\"b"}`, string(entry.With("name", `a"b`)))
	require.Equal(t, "old", entry.Text("name"))
	require.JSONEq(t, `{"vmid":1,"name":"new"}`, string(Entry(`{"vmid":1}`).With("name", "new")))
}

func TestAListIsSentInTheFormatsOfAWholeReply(t *testing.T) {
	t.Parallel()
	lines := []LogLine{{1, "<b>"}, {2, `"&"`}}
	for _, format := range formats {
		var body strings.Builder
		w := bufio.NewWriter(&body)
		stream := List(format, func(list *ListWriter) error {
			list.Total = 7
			for _, line := range lines {
				list.Put(marshal(line))
			}
			return nil
		})
		require.NoError(t, stream.Write(w))
		require.NoError(t, w.Flush())
		whole := Envelope[[]LogLine]{Data: lines, Total: 7}.Reply(200, "OK").In(format)
		require.Equal(t, whole.Header, stream.Header)
		require.Equal(t, string(whole.Body), body.String())
		require.True(t, json.Valid([]byte(html.UnescapeString(body.String()))))
	}
}
