package service

import (
	"net/http"
	"net/url"
	"regexp"

	"github.com/nicholas-fedor/shoutrrr/pkg/services/push/gotify"
)

// applicationToken matches the tokens of Gotify 3, and those of earlier releases, which it still takes.
var applicationToken = regexp.MustCompile(`^(gtfya\.[!-~]+|A[\w.-]{14})$`)

// openGotify uses the library's parts and not its Send, which knows only the earlier tokens.
// The releases of the library that know both need Go 1.27.
func openGotify(u *url.URL) ([]sender, error) {
	s, valid := &gotify.Service{}, &gotify.DefaultValidator{}
	switch err := s.Initialize(u, nil); {
	case err != nil, !applicationToken.MatchString(s.Config.Token), valid.ValidatePriority(s.Config.Priority) != nil:
		return nil, errMalformed
	case s.Config.Extras["client::display"] != nil:
		return nil, errMarkup
	}
	address, err := new(gotify.DefaultURLBuilder).BuildURL(s.Config)
	date, _ := valid.ValidateDate(s.Config.Date) // As in Send, one that cannot be read is left out.
	header := http.Header{}
	if s.Config.UseHeader {
		header.Set("X-Gotify-Key", s.Config.Token)
	}
	return []sender{func(title, text string) error {
		config := *s.Config
		config.Title = title
		message := new(gotify.DefaultPayloadBuilder).PrepareRequest(text, &config, config.Extras, date)
		return new(gotify.DefaultSender).SendRequest(s.GetHTTPClient(), address, message, header.Clone())
	}}, err
}
