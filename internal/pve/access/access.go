// Package access asks Proxmox who a caller is and what it may do. pvegate has no
// credential and no authority of its own.
package access

import (
	"context"
	"crypto/sha256"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/rs/zerolog"
	"golang.org/x/sync/singleflight"

	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/expiring"
	"github.com/pvegate/pvegate/internal/pve"
)

const (
	// TrustFor is how long a revoked credential or privilege may still be honoured.
	TrustFor = 25 * time.Second
	// familiarFor is how long an accepted credential skips the gate for strangers.
	familiarFor = 24 * time.Hour
	askWithin   = 35 * time.Second
)

// key names one thing that is remembered about a credential.
type key struct {
	sum   [sha256.Size]byte
	topic string
}

// privilegeSet is interned, because a batch has the same few dozen privileges on thousands of IDs.
type privilegeSet struct{ names unique.Handle[string] }

func setOf(privileges pve.Params) privilegeSet {
	return privilegeSet{unique.Make(" " + strings.Join(slices.Sorted(maps.Keys(privileges)), " ") + " ")}
}

func (s privilegeSet) has(name string) bool { return strings.Contains(s.names.Value(), " "+name+" ") }

// Access carries clients' requests to Proxmox, and remembers for a short while
// what it has accepted. Everything is keyed by the whole secret, never by a name.
type Access struct {
	// Log hears of refused credentials. Set it before use.
	Log zerolog.Logger

	mistakes mistakes
	refusals zerolog.BurstSampler
	next     http.RoundTripper
	trustFor time.Duration
	gate     gate
	familiar expiring.Map[key, struct{}]
	granted  expiring.Map[key, privilegeSet]
	asking   singleflight.Group
}

// New returns an Access that sends through next.
func New(next http.RoundTripper, trustFor time.Duration) *Access {
	return &Access{next: next, trustFor: trustFor, refusals: zerolog.BurstSampler{Burst: 10, Period: time.Minute}}
}

// Client returns a client that acts with the credential of r.
func (a *Access) Client(r *http.Request) pve.Client {
	return pve.Client{Transport: a, Credential: pve.CredentialOf(r.Header), Address: r.RemoteAddr}
}

// Verify returns nil if Proxmox accepts the credential, for writing if asked.
// Otherwise the error is Proxmox's reply, if there was one.
func (a *Access) Verify(ctx context.Context, c pve.Client, write bool) error {
	topic := "read"
	if write && c.Credential.Ticket != "" {
		topic = "write"
	}
	if _, ok := a.granted.Get(key{c.Credential.Sum(), topic}); ok {
		return nil
	}
	_, err := a.ask(ctx, c, topic, func(ctx context.Context) (pve.Params, error) { return nil, c.Verify(ctx, write) })
	return err
}

// Allowed reports whether the caller has a privilege on an ACL path. A refusal
// is never taken from memory.
func (a *Access) Allowed(ctx context.Context, c pve.Client, path, privilege string) (bool, error) {
	return a.has(ctx, c, path, privilege, func(ctx context.Context) (pve.Params, error) { return c.Privileges(ctx, path) })
}

// MayCreate reports whether there is any ID or pool where the caller may make a guest.
func (a *Access) MayCreate(ctx context.Context, c pve.Client) (bool, error) {
	return a.has(ctx, c, "any guest", "VM.Allocate", c.GuestPrivileges)
}

func (a *Access) has(ctx context.Context, c pve.Client, topic, privilege string, call func(context.Context) (pve.Params, error)) (bool, error) {
	if set, ok := a.granted.Get(key{c.Credential.Sum(), topic}); ok && set.has(privilege) {
		return true, nil
	}
	privileges, err := a.ask(ctx, c, topic, call)
	if pve.StatusOf(err) == http.StatusBadRequest { // No such path can be granted.
		return false, nil
	}
	return privileges.Has(privilege), err
}

// ask lets all who wait for one answer share one call, which outlives any of them.
func (a *Access) ask(ctx context.Context, c pve.Client, topic string, call func(context.Context) (pve.Params, error)) (pve.Params, error) {
	k := key{c.Credential.Sum(), topic}
	answer := a.asking.DoChan(string(k.sum[:])+topic, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), askWithin)
		defer cancel()
		until := time.Now().Add(a.trustFor)
		var privileges pve.Params
		var err error
		if fault := contain.Run(func() { privileges, err = call(ctx) }); fault != nil {
			err = fault
		}
		if err == nil {
			a.granted.Put(k, setOf(privileges), until)
			a.granted.Put(key{k.sum, "read"}, setOf(nil), until) // Any answer shows that the credential is good.
		}
		return privileges, err
	})
	select {
	case result := <-answer:
		return result.Val.(pve.Params), result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Familiar reports whether Proxmox has accepted the credential lately. It is no
// proof that it still does.
func (a *Access) Familiar(c pve.Credential) bool {
	_, ok := a.familiar.Get(key{sum: c.Sum()})
	return ok
}
