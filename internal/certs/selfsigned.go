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
	"sync/atomic"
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

// selfSigner keeps one authority and its server certificates on the shelf.
type selfSigner struct {
	shelf     Shelf
	names     []string
	published bool
	log       zerolog.Logger
	// last is in use. It is put back if the shelf loses it, as clients trust its authority.
	last atomic.Pointer[chooser]
}

// load brings the shelf's authority up to date, and returns the chain for the name that clients are told.
// Names are only ever added, so that replicas with different settings agree.
func (s *selfSigner) load(ctx context.Context) (*tls.Certificate, error) {
	next := &chooser{networks: machineNetworks(), published: s.published}
	forwarded := s.forwardedAddresses(next.networks)
	for ctx.Err() == nil {
		stored, err := s.shelf.Get(ctx, selfSignedKey)
		if err != nil {
			return nil, fmt.Errorf("cannot read the certificate from the store: %w", err)
		}
		if next.authority, err = s.update(stored, forwarded); err != nil {
			return nil, err
		}
		record, err := next.encode()
		if err != nil {
			return nil, err
		}
		if !bytes.Equal(record, stored) {
			if won, err := s.shelf.Swap(ctx, selfSignedKey, stored, record); err != nil {
				return nil, fmt.Errorf("cannot save the certificate in the store: %w", err)
			} else if !won {
				continue
			}
		}
		if leaf := next.leafWith(forwarded); leaf != next.leaf {
			next.forwarded = leaf
		}
		if last := s.last.Swap(next); last != nil && !last.rootKey.Equal(next.rootKey) {
			s.log.Warn().Msg("the store holds a new certificate authority: give clients the output of `pvegate cert` again")
		}
		return next.chainFor(firstHost(s.names)), nil
	}
	return nil, ctx.Err()
}

func (s *selfSigner) update(stored []byte, forwarded []string) (a authority, err error) {
	now := s.shelf.Now()
	switch last := s.last.Load(); {
	case stored != nil:
		a, err = decodeAuthority(stored)
	case last != nil:
		a = last.authority
	default:
		// The machine's names count only here: a container's change at every start.
		a, err = newAuthority(sortedSet(slices.Concat(machineNames(), s.names)), now)
	}
	if err != nil {
		return a, err
	}
	before, wanted := a.names(), slices.Collect(slices.Chunk(s.names, 1))
	if err := a.update(append(wanted, forwarded), now); err != nil {
		return a, err
	}
	if added := slices.DeleteFunc(a.names(), func(name string) bool { return slices.Contains(before, name) }); len(added) > 0 {
		s.log.Info().Strs("names", added).Msg("the CA has new names: clients that use them need a new copy, from `pvegate cert`")
	}
	return a, nil
}

// forwardedAddresses returns the configured addresses that lead here by way of another machine, or of NAT.
func (s *selfSigner) forwardedAddresses(networks []*net.IPNet) []string {
	return slices.DeleteFunc(slices.Clone(s.names), func(name string) bool {
		ip := net.ParseIP(name)
		return ip == nil || ip.IsLoopback() || networkOf(networks, ip) != nil
	})
}

func (s *selfSigner) choose(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	return s.last.Load().choose(hello)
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
	for _, network := range machineNetworks() {
		if network.IP.IsGlobalUnicast() && len(names) < maxMachineNames {
			names = append(names, network.IP.String())
		}
	}
	return sortedSet(names)
}
