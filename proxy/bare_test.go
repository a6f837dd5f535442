package proxy

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/observe"
	"github.com/pvegate/pvegate/internal/pve/access"
)

type upstreamFunc func(*http.Request) (*http.Response, error)

func (f upstreamFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// onBothPaths holds forwardBare to what httputil's proxy does. Each test gets one reply.
func onBothPaths(t *testing.T, upstream upstreamFunc, header http.Header, test func(*testing.T, *http.Response)) {
	for name, forward := range map[string]func(*exchange){"bare": (*exchange).forwardBare, "any": (*exchange).forwardAny} {
		t.Run(name, func(t *testing.T) {
			p := New(&engine.Engine{Options: engine.Options{Access: access.New(upstream, 0), Log: zerolog.Nop()}}, &observe.Observer{}).(*proxy)
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				forward(&exchange{proxy: p, w: w, r: r, Call: engine.Call{Ctx: r.Context(), Method: r.Method}})
			}))
			defer server.Close()
			req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"/a%2Fb//c?d;e=%zz", nil)
			require.NoError(t, err)
			req.Header = header
			resp, err := server.Client().Do(req)
			require.NoError(t, err)
			defer resp.Body.Close()
			test(t, resp)
		})
	}
}

func TestOnlyHeadersOfTheConnectionAndClaimedAddressesAreDropped(t *testing.T) {
	ofConnection := func(h http.Header) http.Header {
		for _, name := range []string{"Keep-Alive", "Proxy-Connection", "Proxy-Authorization", "Proxy-Authenticate", "Te", "Named"} {
			h.Set(name, "1")
		}
		h["Connection"] = []string{"keep-alive", "other, named"}
		return h
	}
	kept := http.Header{"User-Agent": {"a"}, "Accept-Encoding": {"br"}, "Cookie": {"b", "c"}}
	sent := ofConnection(kept.Clone())
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		sent.Set(name, "192.0.2.1")
	}
	arrived := make(chan *http.Request, 1)
	onBothPaths(t, func(r *http.Request) (*http.Response, error) {
		arrived <- r
		header := ofConnection(http.Header{"Date": {"today"}, "Set-Cookie": {"d", "e"}, "Content-Length": {"6"}})
		return &http.Response{StatusCode: 595, Request: r, Header: header, ContentLength: 6, Body: io.NopCloser(strings.NewReader("<html>"))}, nil
	}, sent, func(t *testing.T, resp *http.Response) {
		r := <-arrived
		require.Equal(t, "/a%2Fb//c?d;e=%zz", r.URL.RequestURI())
		require.Equal(t, kept, r.Header)
		require.Equal(t, 595, resp.StatusCode)
		require.Equal(t, http.Header{"Date": {"today"}, "Set-Cookie": {"d", "e"}, "Content-Length": {"6"}}, resp.Header)
		require.NoError(t, iotest.TestReader(resp.Body, []byte("<html>")))
	})
}

func TestAStreamArrivesAsItComesAndItsFailureShows(t *testing.T) {
	streams := make(chan *io.PipeWriter, 1)
	onBothPaths(t, func(r *http.Request) (*http.Response, error) {
		body, stream := io.Pipe()
		streams <- stream
		go func() { _, _ = stream.Write([]byte("first")) }()
		return &http.Response{StatusCode: http.StatusOK, Request: r, Header: http.Header{}, ContentLength: -1, Body: body}, nil
	}, http.Header{}, func(t *testing.T, resp *http.Response) {
		_, err := io.ReadFull(resp.Body, make([]byte, len("first")))
		require.NoError(t, err)
		(<-streams).CloseWithError(errors.New("cut"))
		_, err = io.ReadAll(resp.Body)
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	})
}

func TestAnUpgradeThatNobodyAskedForIsAnError(t *testing.T) {
	onBothPaths(t, func(r *http.Request) (*http.Response, error) {
		header := http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
		return &http.Response{StatusCode: http.StatusSwitchingProtocols, Request: r, Header: header, Body: http.NoBody}, nil
	}, http.Header{}, func(t *testing.T, resp *http.Response) {
		require.Equal(t, http.StatusInternalServerError, resp.StatusCode)
	})
}
