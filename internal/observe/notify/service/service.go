// Package service sends a message to what a notification URL names, through shoutrrr.
//
// Any part of such a URL may be its secret, and the library's errors quote them
// all. So no error from here holds the URL's text, or the library's.
package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"mime"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/slack"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/email/smtp"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/push/ntfy"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/specialized/generic"
	"github.com/nicholas-fedor/shoutrrr/pkg/types"

	"github.com/pvegate/pvegate/internal/contain"
)

const (
	// SendWithin bounds a Send.
	SendWithin = 20 * time.Second
	// maxHanging bounds the sends to one service that were given up and have not returned.
	// The library takes no context, and has no timeout for mail, webhooks and Slack's API.
	maxHanging = 8
)

// Service is one place that messages go to.
type Service struct {
	// Name is how people are told which one is meant: by its place in the setting.
	Name string
	// Identity is the same for as long as the URL is. It is secret.
	Identity string

	// prefix begins each title.
	prefix string
	send   sender
	// sending has a place for each send that has yet to return.
	sending chan struct{}
}

type sender func(title, text string) error

// kinds has, by scheme, the form of each URL and how to open it. Only an e-mail URL
// has several senders: a recipient that fails must not bring the others a repeat.
var kinds = map[string]struct {
	form string
	open func(*url.URL) ([]sender, error)
}{
	"ntfy":          {"ntfy://[:TOKEN@]HOST/TOPIC", openNtfy},
	"gotify":        {"gotify://HOST/TOKEN, with an application's token", openGotify},
	"slack":         {"slack://hook:T000-B000-XXXX@webhook, with the three parts of the webhook's address", openSlack},
	"smtp":          {"smtp://USER:PASSWORD@HOST:587/?from=ADDRESS&to=ADDRESS", openMail},
	"generic":       {webhookForm, openWebhook},
	"generic+https": {webhookForm, openWebhook},
	"generic+http":  {webhookForm, openWebhook},
}

const webhookForm = "generic+https://HOST/PATH, with no template but json"

var (
	errMalformed = errors.New("malformed")
	errMarkup    = errors.New("asks for HTML or Markdown, in which a guest's name would not stay text: remove that option")
)

// Open checks the URLs, and contacts nobody.
func Open(urls []string) (services []*Service, _ error) {
	for i, address := range urls {
		scheme, _, _ := strings.Cut(strings.ToLower(address), "://")
		kind, known := kinds[scheme]
		if !known {
			return nil, fmt.Errorf("URL %d must start with ntfy://, gotify://, slack://, smtp:// or, for a webhook, generic+https://, and have %%20 for any space", i+1)
		}
		name := fmt.Sprintf("URL %d (%s)", i+1, scheme)
		u, err := url.Parse(address)
		if err != nil || u.Hostname() == "" || u.Fragment != "" || strings.ContainsFunc(prefixOf(u), unicode.IsControl) {
			return nil, fmt.Errorf("%s cannot be read: write it as %s, and percent-encode any of # / ? %% in a password", name, kind.form)
		}
		senders, err := kind.open(u)
		if errors.Is(err, errMarkup) {
			return nil, fmt.Errorf("%s %w", name, err)
		} else if err != nil {
			return nil, fmt.Errorf("%s lacks a part, or has an option that is not known: write it as %s", name, kind.form)
		}
		for n, send := range senders {
			s := &Service{Name: name, Identity: fmt.Sprint(n, " ", address), prefix: prefixOf(u), send: send, sending: make(chan struct{}, maxHanging)}
			if len(senders) > 1 {
				s.Name += fmt.Sprint(", recipient ", n+1)
			}
			services = append(services, s)
		}
	}
	return services, nil
}

// prefixOf lets an operator tell clusters apart, with the URL's own title.
func prefixOf(u *url.URL) string {
	return cmp.Or(u.Query().Get("title"), u.Query().Get("subject"), "pvegate")
}

// Send delivers a message. The title becomes a header, so it must hold no text from outside.
func (s *Service) Send(ctx context.Context, title, text string) error {
	ctx, cancel := context.WithTimeout(ctx, SendWithin)
	defer cancel()
	select {
	case s.sending <- struct{}{}:
	default:
		return errSilent
	}
	sent := make(chan error, 1)
	contain.Go(func() {
		defer func() { <-s.sending }()
		err := errUnknown // Used if the library panics.
		contain.Each(func() { err = explain(s.send(s.prefix+": "+title, text)) })
		sent <- err
	})
	select {
	case err := <-sent:
		return err
	case <-ctx.Done():
		return errSilent
	}
}

func titled(s types.Sender) sender {
	return func(title, text string) error { return s.Send(text, &types.Params{types.TitleKey: title}) }
}

func openNtfy(u *url.URL) ([]sender, error) {
	s := &ntfy.Service{}
	return []sender{titled(s)}, s.Initialize(u, nil)
}

var slackEntities = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// openSlack passes everything as the title, since the library makes an attachment of each line of a text.
func openSlack(u *url.URL) ([]sender, error) {
	s := &slack.Service{}
	send := func(title, text string) error { return titled(s)(slackEntities.Replace(title+"\n\n"+text), "") }
	return []sender{send}, s.Initialize(u, nil)
}

func openMail(u *url.URL) (senders []sender, _ error) {
	all := &smtp.Service{}
	if err := all.Initialize(u, nil); err != nil {
		return nil, err
	} else if all.Config.UseHTML {
		return nil, errMarkup
	}
	for _, recipient := range all.Config.ToAddresses {
		if !strings.Contains(recipient, "@") {
			return nil, errMalformed
		}
		senders = append(senders, func(title, text string) error {
			return all.Send(text, &types.Params{"to": recipient, "subject": mime.QEncoding.Encode("utf-8", title)})
		})
	}
	return senders, nil
}

func openWebhook(u *url.URL) ([]sender, error) {
	s := &generic.Service{}
	if err := s.Initialize(u, nil); err != nil || !strings.EqualFold(cmp.Or(s.Config.Template, "json"), "json") {
		return nil, errMalformed
	}
	s.Config.Template = "json"
	s.Config.DisableTLS = s.Config.DisableTLS || u.Scheme == "generic+http"
	return []sender{titled(s)}, nil
}
