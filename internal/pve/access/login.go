package access

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/expiring"
	"github.com/pvegate/pvegate/internal/pve"
)

// Proxmox sees every login come from pvegate, so it cannot tell a guesser from anyone else. Logins are
// therefore limited here, for each user at each address. A wrong password slows no other user, address or token.
const (
	// perUser logins may be under way at once, and loginsPerAddress for all users.
	perUser, loginsPerAddress = 8, 32
	// After freeMistakes they go one at a time, and each refusal is followed by a pause that doubles from a second.
	// The longest one is short enough for a right password to get through before most clients give up.
	freeMistakes, longestPause = 3, 8 * time.Second
	// mistakesCountFor runs from the last one. A right password does not end it, as that may be someone else's at the same address.
	mistakesCountFor = 15 * time.Minute
	// loginWait outlasts the time for which the logins ahead may wait for Proxmox to come back.
	loginWait = 35 * time.Second
	// verdictWithin is how long a login goes on after its client has hung up. Proxmox says yes at once and no
	// after 3 s, so a guesser need not wait for the no.
	verdictWithin = 10 * time.Second
	// longestLogin has room for a second factor. A longer one counts as that of a user with no name.
	longestLogin = 16 << 10
)

// plainName matches a user or a token. Other text may be a secret that was put in the wrong place.
var plainName = regexp.MustCompile(`^[^\s:/=]{1,64}@[\w.-]{1,32}(![\w.-]{1,64})?$`)

// Loggable returns a name that nobody has confirmed, or "" if it is no user's or token's.
func Loggable(name string) string {
	if plainName.MatchString(name) {
		return name
	}
	return ""
}

// AnswersAnyone reports whether Proxmox may answer a call without checking its credential, so that the answer says nothing of who has called.
// That holds for all that is outside the API, and for some calls under /access (HTTPServer.pm). Every read there is taken for one.
func AnswersAnyone(method string, path []string) bool {
	if len(path) < 2 {
		return len(path) == 0 || path[0] == "access"
	}
	return path[0] == "access" && (method == http.MethodGet || method == http.MethodHead || slices.Contains([]string{"ticket", "vncticket", "openid"}, path[1]))
}

// IsLogin reports whether a request asks for a ticket.
func IsLogin(r *http.Request) bool {
	if r.Method != http.MethodPost {
		return false
	}
	call, _ := pve.ParseCall(r.URL.RequestURI())
	return slices.Equal(call.Path, []string{"access", "ticket"})
}

// login sends a login in its turn. Any credential that comes with it makes no difference, as it makes none to Proxmox.
func (a *Access) login(r *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	context.AfterFunc(r.Context(), contain.Func(func() { time.AfterFunc(verdictWithin, contain.Func(cancel)) }))
	own := r.WithContext(ctx)
	user, err := UserOf(own)
	if err != nil {
		return nil, err
	}
	host := hostOf(r)
	who := key{topic: host + " login " + user}
	slots := []slot{{name: host + " logins", limit: loginsPerAddress}, {name: who.topic, limit: perUser, alone: func() bool { return a.mistakes.of(who) >= freeMistakes }}}
	leave, err := a.gate.enter(r.Context(), loginWait, host, slots, func() bool { return false })
	if err != nil {
		return nil, err
	}
	var pause time.Duration
	defer func() { leaveAfter(pause, leave) }()
	resp, err := a.next.RoundTrip(own)
	if err == nil && resp.StatusCode == http.StatusUnauthorized {
		count := a.mistakes.add(who)
		if count > freeMistakes {
			pause = min(time.Second<<min(count-freeMistakes-1, 10), longestPause)
		}
		a.Log.Warn().Str("address", host).Str("user", Loggable(user)).Int("refusals", count).Msg("Proxmox refused a login")
	}
	return resp, err
}

// UserOf reads whose login it is, and puts the body back. Some realms ignore case, so this does.
func UserOf(r *http.Request) (string, error) {
	var body []byte
	switch {
	case r.ContentLength > longestLogin:
		return "", nil
	case r.ContentLength > 0:
		body = make([]byte, r.ContentLength)
		if _, err := io.ReadFull(r.Body, body); err != nil {
			return "", pve.Failure(http.StatusBadRequest, "pvegate: the request's body is incomplete")
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
	call, _ := pve.ParseCall(r.URL.RequestURI())
	params, _ := pve.ParseParams(call.Query, r.Header.Get("Content-Type"), body) // Without them there is no name.
	user := strings.TrimSpace(params["username"])
	if params.Bool("realm") {
		user += "@" + strings.TrimSpace(params["realm"])
	}
	return strings.Clone(strings.ToLower(user[:min(len(user), 128)])), nil
}

// mistakes counts refused logins.
type mistakes struct {
	adding sync.Mutex
	counts expiring.Map[key, int]
}

func (m *mistakes) of(who key) int {
	count, _ := m.counts.Get(who)
	return count
}

func (m *mistakes) add(who key) int {
	m.adding.Lock()
	defer m.adding.Unlock()
	count := m.of(who) + 1
	m.counts.Put(who, count, time.Now().Add(mistakesCountFor))
	return count
}
