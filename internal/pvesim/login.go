package pvesim

import (
	"fmt"
	"strings"
	"time"
)

// This file follows create_ticket in pve-access-control's PVE/API2/AccessControl.pm.

const longestUser = 64

// SecondFactor is what a user must give after the password.
type SecondFactor struct {
	// Offer is the JSON that says which kinds the user has, such as {"totp":true}.
	Offer string
	// Answer is the one that is right, such as totp:123456.
	Answer string
}

// RequireSecondFactor gives a user a second factor.
func (s *Sim) RequireSecondFactor(user string, f SecondFactor) {
	s.mu.Lock()
	defer s.unlock()
	s.access.factors[user] = f
}

// login also renews a ticket, given in place of the password. That needs no second factor.
func login(r *request) (any, error) {
	user, given, challenge := r.Params["username"], r.Params["password"], r.Params["tfa-challenge"]
	if len(user) > longestUser {
		return nil, badParam("username", "value may only be %d characters long", longestUser)
	}
	if realm := r.Params["realm"]; realm != "" { // Even if the name has one already.
		user += "@" + realm
	}
	password, accepted := r.access.passwords[user]
	factor, hasFactor := r.access.factors[user]
	switch holder, valid := r.verifyTicket(given); {
	case !accepted:
	case challenge != "":
		accepted = hasFactor && r.verifyChallenge(user, challenge) && given == factor.Answer
	case valid && holder == user:
	case given == password && hasFactor:
		return object{"username": user, "ticket": r.newChallenge(user, factor), "CSRFPreventionToken": r.newCSRF(user), "NeedTFA": 1}, nil
	default:
		accepted = given == password
	}
	if !accepted {
		r.stats.Rejected++
		return nil, refuse(401, "authentication failure\n")
	}
	return object{"username": user, "ticket": r.newTicket(user), "CSRFPreventionToken": r.newCSRF(user), "cap": r.capabilities(user)}, nil
}

// newChallenge returns a ticket that is good only for answering the second factor. It is signed for its user, but does not name them.
func (s *Sim) newChallenge(user string, f SecondFactor) string {
	text := fmt.Sprintf("PVE:!tfa!%s:%08X", strings.ReplaceAll(f.Offer, ":", "%3A"), time.Now().Unix())
	return text + "::" + s.signature(text+":"+user)
}

func (s *Sim) verifyChallenge(user, ticket string) bool {
	text, signature, _ := strings.Cut(ticket, "::")
	return signature == s.signature(text+":"+user) && s.fresh(text[strings.LastIndexByte(text, ':')+1:])
}
