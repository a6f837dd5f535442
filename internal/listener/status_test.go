package listener

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func TestReasonIsWrittenAsText(t *testing.T) {
	c := serve(t, echo, nil).dial()
	for reason, want := range map[string]string{
		"":                              "OK",
		"can't lock 'é\xff'\t- timeout": "can't lock 'é\xff'\t- timeout",
		"a\r\nSet-Cookie: b\x00\x7f.":   "a  Set-Cookie: b  .",
		"x" + strings.Repeat("é", 2000): "x" + strings.Repeat("é", MaxReasonBytes/2-1),
	} {
		require.Equal(t, response{"200 " + want, "body", false}, c.send(post("/?reason="+url.QueryEscape(reason), "body")).receive())
	}
}

func TestPipelinedResponsesKeepTheirOwnReasons(t *testing.T) {
	c := serve(t, echo, nil).dial()
	c.send(post("/?reason=one", "1") + post("/", "2") + post("/?reason=three", "3") + "nonsense\r\n\r\n")
	for _, want := range []string{"200 one", "200 OK", "200 three", "400 Bad Request"} {
		require.Equal(t, want, c.receive().status)
	}
}

func TestInterimResponsesAndBodiesAreLeftAlone(t *testing.T) {
	const lookalike = "HTTP/1.1 200 OK\r\n\r\n"
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		SetReason(r, "final")
		_, _ = io.ReadAll(r.Body)
		// This head takes several writes.
		w.Header().Set("Link", strings.Repeat("HTTP/1.1 200 OK ", 1000))
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Content-Length", strconv.Itoa(2*len(lookalike)))
		w.WriteHeader(http.StatusInternalServerError)
		for range 2 {
			w.(http.Flusher).Flush()
			_, _ = io.WriteString(w, lookalike)
		}
	}, nil).dial()
	c.send("POST / HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n")
	require.Equal(t, "100 Continue", c.receive().status)
	require.Equal(t, "103 Early Hints", c.send("x").receive().status)
	require.Equal(t, response{"500 final", lookalike + lookalike, false}, c.receive())
}

func TestTunnelIsLeftAlone(t *testing.T) {
	c := serve(t, tunnel, nil).dial()
	require.Equal(t, "101 Switching Protocols", c.send(post("/", "")).receive().status)
	c.requireEchoes("HTTP/1.1 200 OK\r\n")
}

func TestLateReasonMissesTheNextResponse(t *testing.T) {
	earlier := make(chan *http.Request, 2)
	c := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if len(earlier) > 0 {
			SetReason(<-earlier, "late")
		}
		earlier <- r
	}, nil).dial()
	c.send(post("/", "")).receive()
	require.Equal(t, "200 OK", c.send(post("/", "")).receive().status)
}

func TestReasonPassesThroughReverseProxy(t *testing.T) {
	backend := httptest.NewServer(http.NotFoundHandler())
	defer backend.Close()
	target, err := url.Parse(backend.URL)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = func(resp *http.Response) error {
		SetReason(resp.Request, "no such VM")
		return nil
	}
	require.Equal(t, "404 no such VM", serve(t, proxy.ServeHTTP, nil).dial().send(post("/", "")).receive().status)
}

func FuzzStatusLine(f *testing.F) {
	f.Add("VM 100 already exists", []byte("HTTP/1.1 200 OK\r\n\r\n"), uint16(200), uint8(0), false)
	f.Add("a\r\n\r\nHTTP/1.1 200 OK", []byte("x"), uint16(396), uint8(17), true)
	f.Add(strings.Repeat("€", 1000), []byte{}, uint16(0), uint8(26), true)
	f.Fuzz(func(t *testing.T, reason string, body []byte, offset uint16, split uint8, closing bool) {
		code := 200 + int(offset)%800
		start, rest := "HTTP/1.1 "+strconv.Itoa(code)+" ", "\r\nX: y\r\n\r\n"+string(body)
		const interimLine, interimRest = "HTTP/1.1 103 Early Hints\r\n", "Link: HTTP/1.1 200 OK\r\n\r\n"
		cut := int(split) % len(interimRest)

		w, out := statusWriter{next: statusLine}, []byte{}
		for _, p := range []string{interimLine + interimRest[:cut], interimRest[cut:], start + "Standard" + rest, string(body)} {
			out = append(out, w.rewrite([]byte(p), reason, closing)...)
		}

		final, ok := bytes.CutPrefix(out, []byte(interimLine+interimRest))
		require.True(t, ok)
		resp, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(final)), nil)
		require.NoError(t, err)
		defer resp.Body.Close()
		require.Equal(t, code, resp.StatusCode)
		require.Equal(t, http.Header{"X": {"y"}}, resp.Header)

		if closing {
			rest = closeHeader + rest
		}
		phrase, ok := strings.CutSuffix(string(final[len(start):]), rest+string(body))
		require.True(t, ok)
		require.LessOrEqual(t, len(phrase), MaxReasonBytes)
		isControl := func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }
		require.False(t, strings.ContainsFunc(phrase, isControl))
		require.True(t, utf8.ValidString(phrase) || !utf8.ValidString(reason))
		if reason != "" && len(reason) <= MaxReasonBytes && !strings.ContainsFunc(reason, isControl) {
			require.Equal(t, reason, phrase)
		}
	})
}
