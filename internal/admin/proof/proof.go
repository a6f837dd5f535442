// Package proof lets an operator show, over plain HTTP, that it holds the secret
// key. A proof answers one challenge of one replica for one request, so whoever
// overhears it can do nothing with it.
package proof

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	scheme  = "Pvegate-Proof "
	goodFor = 30 * time.Second
	// MaxBody is the largest body that a request may have.
	MaxBody = 4 << 20
)

// sum covers the body too, which it reads and puts back. What it cannot read is never acted on.
func sum(secret, challenge string, r *http.Request) string {
	mac := hmac.New(sha256.New, []byte(secret))
	fmt.Fprintf(mac, "pvegate operator 1\n%s\n%s\n%s", challenge, r.Method, r.URL.RequestURI())
	if r.Body != nil && r.Body != http.NoBody {
		body, _ := io.ReadAll(io.LimitReader(r.Body, MaxBody+1))
		r.Body = io.NopCloser(bytes.NewReader(body))
		fmt.Fprintf(mac, "\n%s", body)
	}
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// Answer signs r for the challenge in a refusal's header, and reports whether there was one.
func Answer(r *http.Request, refusal http.Header, secret string) bool {
	challenge, ok := strings.CutPrefix(refusal.Get("WWW-Authenticate"), scheme)
	if ok {
		r.Header.Set("Authorization", scheme+challenge+"~"+sum(secret, challenge, r))
	}
	return ok
}

// Checker sets challenges and checks their answers. It remembers only good
// answers, so strangers cannot make it grow.
type Checker struct {
	secret string
	// name and born tie a challenge to this process and its monotonic clock.
	name string
	born time.Time

	mu    sync.Mutex
	spent map[string]time.Duration
}

// NewChecker returns a checker for proofs of a secret.
func NewChecker(secret string) *Checker {
	return &Checker{secret: secret, name: rand.Text(), born: time.Now(), spent: map[string]time.Duration{}}
}

// Challenge puts a new challenge in a refusal's header.
func (c *Checker) Challenge(refusal http.Header) {
	refusal.Set("WWW-Authenticate", fmt.Sprintf("%s%s.%d.%s", scheme, c.name, time.Since(c.born), rand.Text()))
}

// Check reports whether r answers a fresh challenge, and spends that challenge.
func (c *Checker) Check(r *http.Request) bool {
	answer, _ := strings.CutPrefix(r.Header.Get("Authorization"), scheme)
	challenge, given, _ := strings.Cut(answer, "~")
	parts := strings.Split(challenge, ".")
	if len(parts) != 3 || parts[0] != c.name || !hmac.Equal([]byte(given), []byte(sum(c.secret, challenge, r))) {
		return false
	}
	nanoseconds, err := strconv.ParseInt(parts[1], 10, 64)

	c.mu.Lock()
	defer c.mu.Unlock()
	set, now := time.Duration(nanoseconds), time.Since(c.born)
	maps.DeleteFunc(c.spent, func(_ string, set time.Duration) bool { return now-set > goodFor })
	if _, spent := c.spent[challenge]; spent || err != nil || set > now || now-set > goodFor {
		return false
	}
	c.spent[challenge] = set
	return true
}
