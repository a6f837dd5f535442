package access

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pause"
	"github.com/pvegate/pvegate/internal/pve"
)

// doorman takes one password and one token, and refuses all else after 3 s. It notices a hang-up, as a connection does.
type doorman struct{ refused atomic.Int32 }

func (d *doorman) RoundTrip(r *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(r.Body)
	status, takes := http.StatusOK, 50*time.Millisecond
	byToken := r.Method == http.MethodGet && pve.CredentialOf(r.Header).Token == goodToken
	if !byToken && !strings.Contains(string(body), "password=right") {
		d.refused.Add(1)
		status, takes = http.StatusUnauthorized, 3*time.Second
	}
	if !pause.Sleep(r.Context(), takes) {
		return nil, r.Context().Err()
	}
	return &http.Response{StatusCode: status, Body: http.NoBody}, nil
}

func loginAt(host, target, body string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, target, strings.NewReader(body))
	r.RemoteAddr = host + ":1"
	return r
}

func readAt(host, token string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, "/api2/json/version", nil)
	r.RemoteAddr = host + ":1"
	pve.Credential{Token: token}.Apply(r.Header)
	return r
}

// send returns the status, or 0 if none came within patience.
func send(a *Access, r *http.Request, patience time.Duration) int {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	resp, err := a.RoundTrip(r.WithContext(ctx))
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	return resp.StatusCode
}

const ticket = "/api2/json/access/ticket"

// guess has 20 clients send requests for two minutes, and hang up on each after 0.2 s.
func guess(a *Access, request func(n int) *http.Request) (wait func()) {
	var clients sync.WaitGroup
	var count atomic.Int32
	for range 20 {
		clients.Go(func() {
			for began := time.Now(); time.Since(began) < 2*time.Minute; time.Sleep(10 * time.Millisecond) {
				send(a, request(int(count.Add(1))), 200*time.Millisecond)
			}
		})
	}
	return func() {
		clients.Wait()
		time.Sleep(time.Minute) // The timers run out.
	}
}

func TestGuessingIsSlowedHoweverTheLoginIsSpelled(t *testing.T) {
	for name, request := range map[string]func(n int) *http.Request{
		"plainly": func(int) *http.Request { return loginAt("10.0.0.1", ticket, "username=root@pam&password=x") },
		"in many ways": func(n int) *http.Request {
			return loginAt("10.0.0.1", []string{ticket, "/api2/extjs/access//ticket/", "/api2/json/access%2Fticket"}[n%3]+"?password=x",
				[]string{"username=root&realm=pam", "username=ROOT%40pam", "username=root@pam%0A", "username=root@pam&realm="}[n%4])
		},
		"beside a good token": func(int) *http.Request {
			r := loginAt("10.0.0.1", ticket, `{"username":"root@pam","password":"x"}`)
			r.Header.Set("Content-Type", "application/json")
			pve.Credential{Token: goodToken}.Apply(r.Header)
			return r
		},
		"padded": func(n int) *http.Request {
			return loginAt("10.0.0.1", ticket, fmt.Sprint("username=root@pam&password=", n, strings.Repeat("&", 20_000)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d := &doorman{}
				a := New(d, TrustFor)
				require.Equal(t, http.StatusOK, send(a, readAt("10.0.0.1", goodToken), time.Second))
				guess(a, request)()
				require.Less(t, d.refused.Load(), int32(25))
			})
		})
	}
}

func TestHangingUpFreesNoPlaceAtTheGate(t *testing.T) {
	for name, request := range map[string]func(n int) *http.Request{
		"tokens": func(n int) *http.Request { return readAt("10.0.0.1", fmt.Sprint("ci@pve!a=", n)) },
		"many users": func(n int) *http.Request {
			return loginAt("10.0.0.1", ticket, fmt.Sprintf("username=u%d@pve&password=x", n))
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d := &doorman{}
				guess(New(d, TrustFor), request)()
				require.LessOrEqual(t, int(d.refused.Load()), perName*(120/3+1))
			})
		})
	}
}

func TestGuessingDelaysNoOtherUserAddressOrToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := New(&doorman{}, TrustFor)
		wait := guess(a, func(int) *http.Request { return loginAt("10.0.0.1", ticket, "username=ci@pve&password=x") })
		defer wait()
		for _, after := range []time.Duration{time.Second, time.Minute} {
			time.Sleep(after)
			for _, r := range []*http.Request{
				loginAt("10.0.0.1", ticket, "username=alice@pve&password=right"), loginAt("10.0.0.2", ticket, "username=ci@pve&password=right"),
				readAt("10.0.0.1", goodToken),
			} {
				require.Equal(t, http.StatusOK, send(a, r, 60*time.Millisecond))
			}
		}
	})
}

func TestTheRightPasswordGetsThroughAfterMistakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := New(&doorman{}, TrustFor)
		defer time.Sleep(time.Minute)
		try := func(password string, patience time.Duration) int {
			return send(a, loginAt("10.0.0.1", ticket, "username=alice@pve&password="+password), patience)
		}
		for mistake := 1; mistake <= 20; mistake++ {
			require.Equal(t, http.StatusUnauthorized, try("wrong", time.Minute))
			if mistake <= 3 {
				require.Equal(t, http.StatusOK, try("right", 60*time.Millisecond), "a few typos cost nothing")
			}
		}
		require.Equal(t, http.StatusOK, try("right", 9*time.Second))

		time.Sleep(16 * time.Minute)
		var forks sync.WaitGroup
		for range 50 {
			forks.Go(func() {
				if status := try("right", 400*time.Millisecond); status != http.StatusOK {
					t.Errorf("one of many logins at once got %d", status)
				}
			})
		}
		forks.Wait()
	})
}
