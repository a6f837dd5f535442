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

	"github.com/pvegate/pvegate/internal/pve"
)

// These tests run on synctest's clock, so Proxmox's 3 s for a 401 take no time.

const goodToken = "ci@pve!a=good"

// proxmox accepts one token until it is revoked, and counts the 401s that it is holding.
type proxmox struct {
	revoked      atomic.Bool
	calls, stuck atomic.Int32
}

func (p *proxmox) RoundTrip(r *http.Request) (*http.Response, error) {
	p.calls.Add(1)
	resp := &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(`{"data":{"/":{"Sys.Audit":1}}}`))}
	if pve.CredentialOf(r.Header).Token == goodToken && !p.revoked.Load() {
		time.Sleep(time.Millisecond)
		return resp, nil
	}
	p.stuck.Add(1)
	defer p.stuck.Add(-1)
	time.Sleep(3 * time.Second)
	resp.StatusCode = http.StatusUnauthorized
	return resp, nil
}

func clientAt(a *Access, host, token string) pve.Client {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.RemoteAddr = host + ":1"
	pve.Credential{Token: token}.Apply(r.Header)
	return a.Client(r)
}

func TestRevokedCredentialIsHonouredForUnderThirtySeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &proxmox{}
		a := New(p, TrustFor)
		c := clientAt(a, "10.0.0.1", goodToken)
		verify := func() error { return a.Verify(t.Context(), c, true) }
		audit := func() error { _, err := a.Allowed(t.Context(), c, "/", "Sys.Audit"); return err }
		for _, check := range []func() error{verify, audit} {
			p.revoked.Store(false)
			require.NoError(t, check())
			p.revoked.Store(true)
			revoked, asked := time.Now(), p.calls.Load()
			for p.calls.Load() == asked && time.Since(revoked) < time.Minute { // Use does not prolong it.
				time.Sleep(time.Second)
				if err := check(); err != nil {
					require.Equal(t, http.StatusUnauthorized, pve.StatusOf(err))
				}
			}
			require.Greater(t, time.Since(revoked), 10*time.Second, "nothing was cached")
			require.Less(t, time.Since(revoked), 30*time.Second)
			require.Error(t, check())
		}
	})
}

func TestAnyRefusalEndsTheTrustAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &proxmox{}
		a := New(p, TrustFor)
		c := clientAt(a, "10.0.0.1", goodToken)
		require.NoError(t, a.Verify(t.Context(), c, false))
		p.revoked.Store(true)
		require.Error(t, c.Verify(t.Context(), false))
		require.Error(t, a.Verify(t.Context(), c, false))
	})
}

func TestForgedTokenSharesNoAnswerWithTheRealOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := New(&proxmox{}, TrustFor)
		owner, forger := clientAt(a, "10.0.0.1", goodToken), clientAt(a, "10.0.0.1", "ci@pve!a=forged")
		for range 2 { // While the real one is being checked, and once it is cached.
			go func() { _, _ = a.Allowed(t.Context(), owner, "/", "Sys.Audit") }()
			synctest.Wait()
			allowed, err := a.Allowed(t.Context(), forger, "/", "Sys.Audit")
			require.False(t, allowed)
			require.Equal(t, http.StatusUnauthorized, pve.StatusOf(err))
		}
		require.NoError(t, a.Verify(t.Context(), owner, false))
		require.Error(t, a.Verify(t.Context(), forger, false))
		require.False(t, a.Familiar(forger.Credential))
	})
}

func TestFloodOfBadCredentialsDelaysNoGoodCaller(t *testing.T) {
	for _, addresses := range []int{1, 10} {
		t.Run(fmt.Sprint(addresses, " addresses"), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := &proxmox{}
				a := New(p, TrustFor)
				ctx, stop := context.WithCancel(t.Context())
				var flood, good sync.WaitGroup
				var refused atomic.Int32
				defer flood.Wait()
				defer stop()
				for i := range 3500 {
					flood.Go(func() {
						err := clientAt(a, fmt.Sprint("10.0.1.", i%addresses), fmt.Sprintf("u%d@pve!a=bad", i)).Verify(ctx, false)
						if strings.Contains(err.Error(), "too many requests with unknown credentials") {
							refused.Add(1)
						}
					})
				}
				synctest.Wait()
				require.LessOrEqual(t, int(p.stuck.Load()), min(addresses*perAddress, overall+addresses*perCredential))
				require.Positive(t, refused.Load(), "the rest are refused at once")

				// First a token that is new to pvegate, then the same from within the flood.
				for _, host := range []string{"10.0.0.1", "10.0.1.0"} {
					began := time.Now()
					for range 50 {
						good.Go(func() {
							if err := clientAt(a, host, goodToken).Verify(ctx, false); err != nil {
								t.Error(err)
							}
						})
					}
					good.Wait()
					require.Less(t, time.Since(began), 10*time.Millisecond)
				}
			})
		})
	}
}

func TestOneBadCredentialLeavesRoomForOthersAtItsAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &proxmox{}
		a := New(p, TrustFor)
		var flood sync.WaitGroup
		defer flood.Wait()
		for range 200 {
			flood.Go(func() { _ = clientAt(a, "10.0.0.1", "ci@pve!a=outdated").Verify(t.Context(), false) })
		}
		synctest.Wait()
		require.EqualValues(t, perCredential, p.stuck.Load())
		began := time.Now()
		require.NoError(t, clientAt(a, "10.0.0.1", goodToken).Verify(t.Context(), false))
		require.Less(t, time.Since(began), 10*time.Millisecond)
	})
}
