package testenv

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// InboxSecret is in the URL of every inbox.
const InboxSecret = "hunter2-of-the-webhook"

// Inbox is a JSON webhook on loopback.
type Inbox struct {
	// URL is for the notify setting.
	URL string
	// Down makes it refuse messages, and send them to Refused.
	Down              atomic.Bool
	Messages, Refused chan Message
	t                 testing.TB
}

// Message is what an inbox was sent.
type Message struct{ Title, Message string }

// NewInbox starts an inbox, which ends with the test.
func NewInbox(t testing.TB) *Inbox {
	in := &Inbox{Messages: make(chan Message, 1000), Refused: make(chan Message, 1000), t: t}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var m Message
		if err := json.NewDecoder(r.Body).Decode(&m); err != nil {
			return // Its sender was killed.
		}
		if in.Down.Load() {
			http.Error(w, "cannot serve "+r.URL.String(), http.StatusServiceUnavailable)
			in.Refused <- m
		} else {
			in.Messages <- m
		}
	}))
	t.Cleanup(server.Close)
	in.URL = "generic+" + server.URL + "/" + InboxSecret
	return in
}

// Next waits for a message.
func (in *Inbox) Next(ctx context.Context, from chan Message) (m Message) {
	in.t.Helper()
	select {
	case m = <-from:
	case <-ctx.Done():
		require.FailNow(in.t, "no notification came")
	}
	return m
}

// Until returns all text up to and including the first message that has want in it.
func (in *Inbox) Until(ctx context.Context, want string) (text string) {
	in.t.Helper()
	for !strings.Contains(text, want) {
		text += in.Next(ctx, in.Messages).Message + "\n"
	}
	return text
}
