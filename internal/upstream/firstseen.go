package upstream

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/wholefile"
)

// FirstSeen trusts the certificate that each node showed first, as SSH does with host keys.
type FirstSeen struct {
	// Dir has one file for each node, with that certificate's fingerprint.
	Dir string
	// ReadOnly learns of no new node.
	ReadOnly bool

	mu sync.Mutex
}

// check returns nil if the node may be trusted. A certificate that an authority
// vouches for is noted too, or an impostor could later be the first one seen.
func (f *FirstSeen) check(u *url.URL, seen string, vouched bool, log zerolog.Logger) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	path := filepath.Join(f.Dir, url.QueryEscape(u.Host))
	known, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && !f.ReadOnly:
		if err := wholefile.Replace(path, []byte(seen+"\n"), 0o600); err != nil {
			return trustError(fmt.Sprintf("cannot keep its fingerprint (%v): make --data-dir writable, or pass --upstream-fingerprint %s", err, seen))
		}
		if !vouched {
			log.Warn().Stringer("upstream", u).Str("fingerprint", seen).
				Msg("trusting this certificate from now on because it is the first seen; compare it with `pvenode cert info` on the node")
		}
		return nil
	case vouched || strings.TrimSpace(string(known)) == seen:
		return nil
	case err != nil:
		return trustError(fmt.Sprintf("no fingerprint is kept for it (%v): start `pvegate serve` first, or pass --upstream-fingerprint %s", err, seen))
	}
	return trustError(fmt.Sprintf("its certificate is not the one first seen: if the node has a new one with this SHA-256 fingerprint, "+
		"pass --upstream-fingerprint %s, or delete %s", seen, path))
}
