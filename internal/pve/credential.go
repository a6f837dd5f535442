package pve

import (
	"crypto/sha256"
	"net/http"
	"strconv"
	"strings"
)

const (
	ticketName = "PVEAuthCookie"
	tokenName  = "PVEAPIToken"
	csrfHeader = "CSRFPreventionToken"
)

// Credential is a ticket or an API token, encoded as the client sent it.
type Credential struct {
	Ticket string `json:"ticket,omitempty"`
	CSRF   string `json:"csrf,omitempty"`
	Token  string `json:"token,omitempty"`
}

// CredentialOf picks the credential that Proxmox would: a ticket, even a stale
// one, beats a token.
func CredentialOf(h http.Header) Credential {
	authorization := strings.Join(h.Values("Authorization"), ", ")
	for _, header := range []string{strings.Join(h.Values("Cookie"), ", "), authorization} {
		if ticket := authValue(header, ticketName); ticket != "" {
			return Credential{Ticket: ticket, CSRF: strings.Join(h.Values(csrfHeader), ", ")}
		}
	}
	return Credential{Token: authValue(authorization, tokenName)}
}

// authValue finds "name=value" or "name value" at the start or after a space.
func authValue(header, name string) string {
	for at := 0; ; {
		i := strings.Index(header[at:], name)
		if i < 0 {
			return ""
		}
		start := at + i
		at = start + len(name)
		separate := start == 0 || header[start-1] == ' ' || header[start-1] == '\t'
		if separate && at < len(header) && (header[at] == '=' || header[at] == ' ') {
			value, _, _ := strings.Cut(header[at+1:], ";")
			if unescape(value) == "0" { // False in Perl, so no credential.
				return ""
			}
			return value
		}
	}
}

// Empty reports whether there is no credential at all.
func (c Credential) Empty() bool { return c.Ticket == "" && c.Token == "" }

// Name is the user or token that the credential claims to be. It means nothing
// until Proxmox has accepted the credential. It is a copy, so that whatever keeps it does not keep the secret in memory.
func (c Credential) Name() string {
	if c.Ticket != "" {
		if fields := strings.SplitN(unescape(c.Ticket), ":", 3); len(fields) == 3 {
			return strings.Clone(fields[1])
		}
		return ""
	}
	token := unescape(c.Token)
	return strings.Clone(token[:max(strings.LastIndexByte(token, '='), 0)])
}

// Issued returns the second at which a ticket claims to have been issued, or 0 for anything else.
func (c Credential) Issued() int64 {
	fields := strings.SplitN(unescape(c.Ticket), ":", 4)
	if len(fields) < 4 {
		return 0
	}
	second, _ := strconv.ParseInt(fields[2], 16, 64) // Proxmox refuses a ticket with anything else there.
	return second
}

// Sum identifies the whole credential, secret included, without keeping it.
func (c Credential) Sum() [sha256.Size]byte {
	return sha256.Sum256([]byte(c.Ticket + "\n" + c.CSRF + "\n" + c.Token))
}

// String keeps the secret out of anything printed by mistake.
func (c Credential) String() string { return "credential" }

// Apply sets the headers that carry the credential.
func (c Credential) Apply(h http.Header) {
	switch {
	case c.Ticket != "":
		h.Set("Cookie", ticketName+"="+c.Ticket)
		if c.CSRF != "" {
			h.Set(csrfHeader, c.CSRF)
		}
	case c.Token != "":
		h.Set("Authorization", tokenName+"="+c.Token)
	}
}

// UserOf returns the user behind a caller: "a@pve" for the token "a@pve!t".
func UserOf(caller string) string {
	if bang := strings.LastIndexByte(caller, '!'); bang > strings.LastIndexByte(caller, '@') {
		return caller[:bang]
	}
	return caller
}

// Owns reports whether caller counts as the owner of what owner started. A user
// owns the work of its tokens, but a token only its own.
func Owns(caller, owner string) bool { return caller == owner || caller == UserOf(owner) }
