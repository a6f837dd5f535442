package certs

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"
)

const (
	selfSignedKey = "self-signed"
	renewBefore   = 60 * 24 * time.Hour
	// maxMachineNames keeps a host with many bridges from making a huge certificate.
	maxMachineNames = 24
)

var plainHostName = regexp.MustCompile(`^[a-z0-9-]+(\.[a-z0-9-]+)*$`)

// selfSigner keeps one authority and one server certificate on the shelf.
type selfSigner struct {
	shelf Shelf
	names []string
	log   zerolog.Logger
	// last is put back if the shelf loses it, as clients trust its authority.
	last *authority
}

// load returns the shelf's certificate, first making or renewing it if need be.
// Names are only ever added, so that replicas with different settings agree.
func (s *selfSigner) load(ctx context.Context) (*tls.Certificate, error) {
	for ctx.Err() == nil {
		stored, err := s.shelf.Get(ctx, selfSignedKey)
		if err != nil {
			return nil, fmt.Errorf("cannot read the certificate from the store: %w", err)
		}
		a, changed, err := s.update(stored)
		if err != nil {
			return nil, err
		}
		if changed {
			record, err := a.encode()
			if err != nil {
				return nil, err
			}
			if won, err := s.shelf.Swap(ctx, selfSignedKey, stored, record); err != nil {
				return nil, fmt.Errorf("cannot save the certificate in the store: %w", err)
			} else if !won {
				continue
			}
		}
		if s.last != nil && !bytes.Equal(s.last.root.Raw, a.root.Raw) {
			s.log.Warn().Msg("the store holds a new certificate authority: give clients the output of `pvegate cert` again")
		}
		s.last = &a
		return a.certificate(), nil
	}
	return nil, ctx.Err()
}

func (s *selfSigner) update(stored []byte) (a authority, changed bool, err error) {
	now := s.shelf.Now()
	switch {
	case stored != nil:
		a, err = decodeAuthority(stored)
	case s.last != nil:
		a = *s.last
	default:
		// The machine's names count only here: a container's change at every start.
		a, err = newAuthority(machineNames(), now)
	}
	if err != nil {
		return a, false, err
	}
	have := sortedSet(namesOf(a.leaf))
	want := sortedSet(slices.Concat(have, s.names))
	if slices.Equal(have, want) && a.leaf.NotAfter.Sub(now) > renewBefore {
		return a, stored == nil, nil
	}
	err = a.issue(want, now)
	return a, true, err
}

func sortedSet(names []string) []string {
	for i, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			names[i] = ip.String()
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func machineNames() []string {
	names := []string{"localhost", "127.0.0.1", "::1"}
	if host, _ := os.Hostname(); plainHostName.MatchString(strings.ToLower(host)) {
		names = append(names, strings.ToLower(host))
	}
	// Without the addresses the certificate is still good for the names above.
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() && len(names) < maxMachineNames {
			names = append(names, network.IP.String())
		}
	}
	return sortedSet(names)
}
