package service

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/mail"
	"net/textproto"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	title       = "1 failed job"
	text        = "The clone of guest 501 \"a&b\" failed\n.\nCure: run `pvegate status`."
	secret      = "hunter2hunter2"
	slackSecret = "T00000000-B00000000-" + secret + secret
)

// TestMain leaves the library no way to look a name up.
func TestMain(m *testing.M) {
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("tests resolve no name")
	}}
	m.Run()
}

type request struct {
	*http.Request
	body string
}

func (r request) json(t *testing.T) (fields map[string]any) {
	require.NoError(t, json.Unmarshal([]byte(r.body), &fields))
	return fields
}

// serve returns the address of a server that gives one answer to all requests.
func serve(t *testing.T, start func(http.Handler) *httptest.Server, status int, answer string) (string, <-chan request) {
	requests := make(chan request, 10)
	server := start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- request{r, string(body)}
		w.WriteHeader(status)
		fmt.Fprint(w, answer)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String(), requests
}

// serveAsSlack takes all connections of the default transport, since the library has Slack's hosts built in.
func serveAsSlack(t *testing.T, status int, answer string) <-chan request {
	address, requests := serve(t, httptest.NewTLSServer, status, answer)
	usual := http.DefaultTransport
	t.Cleanup(func() { http.DefaultTransport = usual })
	http.DefaultTransport = &http.Transport{
		DialContext:     func(context.Context, string, string) (net.Conn, error) { return net.Dial("tcp", address) },
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}
	for _, client := range []*http.Client{http.DefaultClient, {}} { // The two that the library uses.
		response, err := client.Get("https://anywhere.invalid/")
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, "anywhere.invalid", (<-requests).Host)
	}
	return requests
}

func open(t *testing.T, address string) []*Service {
	services, err := Open([]string{address})
	require.NoError(t, err)
	return services
}

func send(t *testing.T, address string) error {
	return open(t, address)[0].Send(t.Context(), title, text)
}

func TestNtfyGetsPlainText(t *testing.T) {
	address, requests := serve(t, httptest.NewServer, http.StatusOK, "{}")
	require.NoError(t, send(t, "ntfy://:"+secret+"@"+address+"/alerts?scheme=http&title=lab&tags=a,b"))
	r := <-requests
	_, password, _ := r.BasicAuth()
	require.Equal(t, []string{"/alerts", secret, "lab: " + title, "a,b", "text/plain; charset=utf-8", "", text},
		[]string{r.URL.Path, password, r.Header.Get("Title"), r.Header.Get("Tags"), r.Header.Get("Content-Type"), r.Header.Get("Markdown"), r.body})
}

func TestGotifyGetsPlainText(t *testing.T) {
	address, requests := serve(t, httptest.NewServer, http.StatusOK, "{}")
	require.NoError(t, send(t, "gotify://"+address+"/A"+secret+"?disabletls=yes&priority=5"))
	r := <-requests
	require.Equal(t, "/message?token=A"+secret, r.RequestURI)
	require.Equal(t, map[string]any{"title": "pvegate: " + title, "message": text, "priority": 5.0, "extras": nil}, r.json(t))
}

func TestGotifyTakesTheApplicationTokensOfRelease3(t *testing.T) {
	token := "gtfya." + strings.Repeat("aZ0-_", 9)[:43]
	address, requests := serve(t, httptest.NewServer, http.StatusOK, "{}")
	require.NoError(t, send(t, "gotify://"+address+"/"+token+"?disabletls=yes"))
	r := <-requests
	require.Equal(t, "/message?token="+token, r.RequestURI)
	require.Equal(t, text, r.json(t)["message"])

	require.NoError(t, send(t, "gotify://"+address+"/sub/"+token+"?disabletls=yes&useheader=yes"))
	r = <-requests
	require.Equal(t, token, r.Header.Get("X-Gotify-Key"))
	require.Regexp(t, `^/sub/+message$`, r.RequestURI)

	_, err := Open([]string{"gotify://" + address + "/gtfyc" + token[5:]})
	require.ErrorContains(t, err, "an application's token", "a client's token cannot send")
}

func TestSlackGetsEscapedText(t *testing.T) {
	want := "pvegate: " + title + "\n\n" + strings.ReplaceAll(text, "&", "&amp;")
	requests := serveAsSlack(t, http.StatusOK, "ok")
	require.NoError(t, send(t, "slack://hook:"+slackSecret+"@webhook"))
	r := <-requests
	require.Equal(t, "/services/"+strings.ReplaceAll(slackSecret, "-", "/"), r.URL.Path)
	require.Equal(t, map[string]any{"text": want}, r.json(t))

	requests = serveAsSlack(t, http.StatusOK, `{"ok":true}`)
	require.NoError(t, send(t, "slack://xoxb:"+slackSecret+"@C012345"))
	r = <-requests
	require.Equal(t, "Bearer xoxb-"+slackSecret, r.Header.Get("Authorization"))
	require.Equal(t, map[string]any{"text": want, "channel": "C012345"}, r.json(t))
}

func TestAWebhookGetsJSON(t *testing.T) {
	address, requests := serve(t, httptest.NewServer, http.StatusNoContent, "")
	require.NoError(t, send(t, "generic+http://"+address+"/hook?key=1&@Authorization=Bearer%20"+secret+"&$site=lab"))
	r := <-requests
	require.Equal(t, []string{"/hook?key=1", "application/json", "Bearer " + secret}, []string{r.RequestURI, r.Header.Get("Content-Type"), r.Header.Get("Authorization")})
	require.Equal(t, map[string]any{"title": "pvegate: " + title, "message": text, "site": "lab"}, r.json(t))
}

// serveMail takes mail for any recipient but nobody@.
func serveMail(t *testing.T) (string, <-chan string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	mails := make(chan string, 10)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			c := textproto.NewConn(conn)
			for answer, line := "220 ready", ""; c.PrintfLine("%s", answer) == nil && line != "QUIT"; {
				line, _ = c.ReadLine()
				switch answer = "250 ok"; {
				case strings.HasPrefix(line, "AUTH"):
					answer = "235 welcome"
				case strings.Contains(line, "nobody@"):
					answer = "550 no such user, " + secret
				case line == "DATA":
					_ = c.PrintfLine("354 go on")
					data, _ := c.ReadDotBytes()
					mails <- string(data)
				case line == "QUIT", line == "":
					answer, line = "221 bye", "QUIT"
				}
			}
			c.Close()
		}
	}()
	return listener.Addr().String(), mails
}

func TestEachRecipientOfMailSucceedsOrFailsAlone(t *testing.T) {
	address, mails := serveMail(t)
	services := open(t, "smtp://gate:"+secret+"@"+address+"/?from=gate@a.test&to=nobody@a.test,ops%2Bpve@a.test&subject=B%C3%BCro")
	require.Equal(t, "URL 1 (smtp), recipient 1", services[0].Name)
	require.EqualError(t, services[0].Send(t.Context(), title, text), "the mail server answered 550")
	require.Empty(t, mails)

	require.NoError(t, services[1].Send(t.Context(), title, text))
	m, err := mail.ReadMessage(strings.NewReader(<-mails))
	require.NoError(t, err)
	body, _ := io.ReadAll(m.Body)
	require.Equal(t, []string{"ops+pve@a.test", "=?utf-8?q?B=C3=BCro:_1_failed_job?=", `text/plain; charset="UTF-8"`, text + "\n"},
		[]string{m.Header.Get("To"), m.Header.Get("Subject"), m.Header.Get("Content-Type"), string(body)})
}

func TestErrorsSayWhatWentWrongAndQuoteNothing(t *testing.T) {
	refusing, _ := serve(t, httptest.NewServer, http.StatusForbidden, `{"code":40301,"errorCode":403,"error":"`+secret+`"}`)
	page, _ := serve(t, httptest.NewServer, http.StatusOK, "<html>"+secret)
	untrusted, _ := serve(t, httptest.NewTLSServer, http.StatusOK, "{}")
	for address, want := range map[string]string{
		"ntfy://" + refusing + "/" + secret + "?scheme=http":       "it answered with status 403",
		"gotify://" + refusing + "/A" + secret + "?disabletls=yes": "it answered with status 403",
		"generic+http://" + refusing + "/" + secret:                "it answered with status 403",
		"ntfy://" + page + "/" + secret + "?scheme=http":           errUnknown.Error(),
		"gotify://" + page + "/A" + secret:                         "it does not speak TLS",
		"generic://" + untrusted + "/" + secret:                    "its certificate does not verify",
		"ntfy://" + secret + ".invalid/topic":                      "its host's name cannot be resolved",
	} {
		require.EqualError(t, send(t, address), want, address)
	}
	serveAsSlack(t, http.StatusNotFound, "no_service")
	require.EqualError(t, send(t, "slack://hook:"+slackSecret+"@webhook"), "it answered no_service")
}

func TestAServerThatNeverAnswersHoldsFewSends(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	s := open(t, "smtp://"+listener.Addr().String()+"/?from=a@a.test&to=b@a.test")[0]
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	for range maxHanging {
		require.Equal(t, errSilent, s.Send(impatient, title, text))
		conn, err := listener.Accept()
		require.NoError(t, err)
		defer conn.Close()
	}
	require.NoError(t, listener.Close()) // One more connection would be refused, which is another error.
	require.Equal(t, errSilent, s.Send(t.Context(), title, text))
}
