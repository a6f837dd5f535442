package pvesim

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const rootUser = "root@pam"

// Token is an API token.
type Token struct {
	ID     string // user@realm!name
	Secret string
}

// Header is the value of the token's Authorization header.
func (t Token) Header() string { return "PVEAPIToken=" + t.ID + "=" + t.Secret }

type tokenEntry struct {
	secret  string
	privsep bool
}

// AddUser creates a user such as alice@pve, or sets the password of one that exists.
func (s *Sim) AddUser(id, password string) {
	s.mu.Lock()
	defer s.unlock()
	s.access.passwords[id] = password
}

// RemoveUser deletes a user, which ends its tickets and tokens.
func (s *Sim) RemoveUser(id string) {
	s.mu.Lock()
	defer s.unlock()
	delete(s.access.passwords, id)
}

// AddToken creates a token such as ci@pve!build, and its user if need be. With
// privsep it has only what is granted both to it and to its user.
func (s *Sim) AddToken(id string, privsep bool) Token {
	s.mu.Lock()
	defer s.unlock()
	user, _, _ := strings.Cut(id, "!")
	if _, ok := s.access.passwords[user]; !ok {
		s.access.passwords[user] = rand.Text()
	}
	t := Token{ID: id, Secret: newUUID()}
	s.access.tokens[id] = tokenEntry{t.Secret, privsep}
	return t
}

// RestoreToken creates a token without privsep whose secret is known already,
// such as one that is sealed in a stored job.
func (s *Sim) RestoreToken(t Token) {
	s.AddToken(t.ID, false)
	s.mu.Lock()
	defer s.unlock()
	s.access.tokens[t.ID] = tokenEntry{secret: t.Secret}
}

// RevokeToken deletes a token.
func (s *Sim) RevokeToken(id string) {
	s.mu.Lock()
	defer s.unlock()
	delete(s.access.tokens, id)
}

// ExpireTickets ends every ticket issued so far.
func (s *Sim) ExpireTickets() {
	s.mu.Lock()
	defer s.unlock()
	s.access.ticketEpoch++
}

func newUUID() string {
	var b [16]byte
	_, _ = rand.Read(b[:])
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

// authValue finds key=value, or "key value", at the start of a word in a header.
func authValue(header, key string) string {
	for i := 0; i+len(key) < len(header); i++ {
		if (i == 0 || header[i-1] == ' ' || header[i-1] == '\t') && strings.HasPrefix(header[i:], key) {
			if rest := header[i+len(key):]; rest[0] == '=' || rest[0] == ' ' {
				value, _, _ := strings.Cut(rest[1:], ";")
				return unescape(value)
			}
		}
	}
	return ""
}

func (r *request) authenticate(h *head) error {
	if r.Path == "/access/ticket" && (r.Method == http.MethodGet || r.Method == http.MethodPost) || r.Path == "/access/domains" && r.Method == http.MethodGet {
		return nil
	}
	r.mu.Lock()
	defer r.unlock()
	err := r.identify(h)
	if err != nil {
		r.stats.Rejected++
	}
	r.User = r.user
	return err
}

func (r *request) identify(h *head) error {
	authorization := h.get("Authorization")
	ticket := authValue(h.get("Cookie"), "PVEAuthCookie")
	if ticket == "" || ticket == "0" {
		ticket = authValue(authorization, "PVEAuthCookie")
	}
	hasTicket := ticket != "" && ticket != "0" // "0" is false in Perl
	var valid bool
	if hasTicket {
		r.user, valid = r.verifyTicket(ticket)
	} else if token := authValue(authorization, "PVEAPIToken"); token != "" {
		r.user, valid = r.verifyToken(token)
	} else {
		return refuse(401, "No ticket")
	}
	if !valid {
		return refuse(401, "Authentication failed!")
	}
	if storage := uploadStorage(&r.Call); storage != "" {
		return r.require("/storage/"+storage, "Datastore.AllocateTemplate")
	}
	if hasTicket && r.Method != http.MethodGet && !r.verifyCSRF(r.user, h.get("CSRFPreventionToken")) {
		return refuse(401, "Permission denied - invalid csrf token")
	}
	return nil
}

func (s *Sim) verifyToken(value string) (string, bool) {
	id, secret, _ := strings.Cut(value, "=")
	user, _, _ := strings.Cut(id, "!")
	_, userExists := s.access.passwords[user]
	t, exists := s.access.tokens[id]
	return id, userExists && exists && t.secret == secret
}

func (s *Sim) signature(text string) string {
	mac := hmac.New(sha256.New, s.secret)
	_, _ = fmt.Fprintf(mac, "%d:%s", s.access.ticketEpoch, text)
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func (s *Sim) fresh(stamp string) bool {
	issued, err := strconv.ParseInt(stamp, 16, 64)
	return err == nil && time.Since(time.Unix(issued, 0)) < s.timings.Load().TicketLifetime
}

func (s *Sim) newTicket(user string) string {
	text := fmt.Sprintf("PVE:%s:%08X", user, time.Now().Unix())
	return text + "::" + s.signature(text)
}

func (s *Sim) verifyTicket(ticket string) (string, bool) {
	text, signature, _ := strings.Cut(ticket, "::")
	parts := strings.Split(text, ":")
	if len(parts) != 3 || parts[0] != "PVE" || signature != s.signature(text) || !s.fresh(parts[2]) {
		return "", false
	}
	user := unescape(parts[1]) // Proxmox did not escape a % in the name, so it refuses such a user's own ticket.
	_, exists := s.access.passwords[user]
	return user, exists
}

func (s *Sim) newCSRF(user string) string {
	stamp := fmt.Sprintf("%08X", time.Now().Unix())
	return stamp + ":" + strings.TrimRight(s.signature(stamp+":"+user), "=")
}

func (s *Sim) verifyCSRF(user, token string) bool {
	stamp, signature, _ := strings.Cut(token, ":")
	return s.fresh(stamp) && signature+"=" == s.signature(stamp+":"+user)
}
