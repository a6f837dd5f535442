package service

import (
	"errors"
	"fmt"
	"net/textproto"
	"regexp"
)

var (
	errSilent  = errors.New("it did not answer in time")
	errUnknown = errors.New("the exchange failed, or its answer is not that of this kind of service")

	// The library flattens some errors to text, so it is text that they are told by.
	httpStatus = regexp.MustCompile(`(?:HTTP status|status code|status failure): (\d{3})\b|server respon(?:se:|ded with) .* \((\d{3})(?:\d\d)?\)`)
	slackError = regexp.MustCompile(`(?:api|webhook) response failure: ([a-z]+(?:_[a-z]+)+)$`)
	troubles   = []struct {
		pattern *regexp.Regexp
		err     error
	}{
		{regexp.MustCompile(`connection refused`), errors.New("the connection was refused")},
		{regexp.MustCompile(`: lookup `), errors.New("its host's name cannot be resolved")},
		{regexp.MustCompile(`is unreachable|no route to host`), errors.New("its host cannot be reached")},
		{regexp.MustCompile(`i/o timeout|deadline exceeded|Timeout exceeded`), errSilent},
		{regexp.MustCompile(`x509: `), errors.New("its certificate does not verify")},
		{regexp.MustCompile(`HTTP response to HTTPS client|not look like a TLS`), errors.New("it does not speak TLS")},
		{regexp.MustCompile(`unencrypted connection|not support StartTLS`), errors.New("the mail server offers no encryption")},
	}
)

// explain says what went wrong in words of its own. It takes only a code from the
// server's answer, since a server may repeat what it was sent.
func explain(err error) error {
	if err == nil {
		return nil
	}
	if reply, ok := errors.AsType[*textproto.Error](err); ok {
		return fmt.Errorf("the mail server answered %d", reply.Code)
	}
	if m := httpStatus.FindStringSubmatch(err.Error()); m != nil {
		return fmt.Errorf("it answered with status %s", m[1]+m[2])
	}
	if m := slackError.FindStringSubmatch(err.Error()); m != nil {
		return fmt.Errorf("it answered %s", m[1])
	}
	for _, t := range troubles {
		if t.pattern.MatchString(err.Error()) {
			return t.err
		}
	}
	return errUnknown
}
