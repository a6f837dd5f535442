package config

import (
	"encoding/hex"
	"errors"
	"fmt"
	"net/mail"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/xhit/go-str2duration/v2"
)

var (
	// fingerprintLabel is what openssl and others print before the digits.
	fingerprintLabel = regexp.MustCompile(`(?i)sha-?256(\s+fingerprint)?\s*[=:]`)
	// spacedDigits is a fingerprint as browsers show it.
	spacedDigits = regexp.MustCompile(`\b[[:xdigit:]]{2}( [[:xdigit:]]{2}){31}\b`)
	paddedEquals = regexp.MustCompile(`\s*=\s*`)
	storageName  = regexp.MustCompile(`^[A-Za-z][\w.-]*$`)
	redisPrefix  = regexp.MustCompile(`^[\w.:/-]+$`)
)

// quote shows a rejected value, unless it may carry a password or a token.
func quote(value string) string {
	if strings.ContainsAny(value, "@?") || len(value) > 120 {
		return "the value"
	}
	return strconv.Quote(value)
}

func oneOf(choices []string) string {
	last := len(choices) - 1
	return strings.Join(choices[:last], ", ") + " or " + choices[last]
}

// each applies parse to every item of a list. One value may hold several items.
func each[T any](parse func(string) (T, error)) func([]string) ([]T, error) {
	return func(values []string) (all []T, _ error) {
		for _, value := range values {
			for item := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) }) {
				parsed, err := parse(unquote(item))
				if err != nil {
					return nil, err
				}
				all = append(all, parsed)
			}
		}
		return all, nil
	}
}

// replaceInEach takes out the spaces within an item, before each would split it there.
func replaceInEach(values []string, pattern *regexp.Regexp, with string) (replaced []string) {
	for _, value := range values {
		replaced = append(replaced, pattern.ReplaceAllString(value, with))
	}
	return replaced
}

func text(value string) (string, error) { return value, nil }

func parseBool(value string) (bool, error) {
	switch strings.ToLower(value) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%s is not a yes or a no: write true or false", quote(value))
}

func atLeast(least int) func(string) (int, error) {
	return func(value string) (int, error) {
		n, err := strconv.Atoi(value)
		if err != nil || n < least {
			return 0, fmt.Errorf("%s is not allowed: write a whole number from %d up, in digits only", quote(value), least)
		}
		return n, nil
	}
}

func parseDuration(value string) (time.Duration, error) {
	d, err := parseDurationOrZero(value)
	if err != nil || d == 0 {
		return 0, fmt.Errorf("%s is not a length of time above zero: give a unit, as in 90s, 5m, 2h or 1d", quote(value))
	}
	return d, nil
}

func parseDurationOrZero(value string) (time.Duration, error) {
	d, err := str2duration.ParseDuration(strings.ToLower(strings.ReplaceAll(value, " ", "")))
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%s is not a length of time: give a unit, as in 90s, 5m, 2h or 1d, or write 0", quote(value))
	}
	return d, nil
}

// Never is the value of a time that is set to "never".
const Never time.Duration = -1

func parseDurationOrNever(value string) (time.Duration, error) {
	if strings.EqualFold(value, "never") {
		return Never, nil
	}
	d, err := parseDuration(value)
	if err != nil {
		return 0, fmt.Errorf("%w, or write never", err)
	}
	return d, nil
}

func parseFailureDuration(value string) (time.Duration, error) {
	if strings.EqualFold(value, "never") {
		return 0, errors.New("to forbid reuse set reuse-after to never, which covers these VMIDs too")
	}
	return parseDuration(value)
}

func parseFingerprints(values []string) ([][32]byte, error) {
	values = replaceInEach(values, fingerprintLabel, " ")
	for i, value := range values {
		values[i] = spacedDigits.ReplaceAllStringFunc(value, func(s string) string { return strings.ReplaceAll(s, " ", "") })
	}
	return each(func(item string) ([32]byte, error) {
		sum, err := hex.DecodeString(strings.ReplaceAll(item, ":", ""))
		if err != nil || len(sum) != 32 {
			return [32]byte{}, fmt.Errorf("%s is not a SHA-256 fingerprint of 64 hex digits: copy it from `pvenode cert info`", quote(item))
		}
		return [32]byte(sum), nil
	})(values)
}

func parseCopies(values []string) (map[string]int, error) {
	items, _ := each(text)(replaceInEach(values, paddedEquals, "="))
	copies := map[string]int{}
	for _, item := range items {
		storage, count, _ := strings.Cut(item, "=")
		n, err := strconv.Atoi(count)
		if err != nil || n < 1 || !storageName.MatchString(storage) {
			return nil, fmt.Errorf("%s is not a storage and a count from 1 up: write it as local-lvm=2", quote(item))
		}
		if earlier, ok := copies[storage]; ok && earlier != n {
			return nil, fmt.Errorf("%s is pinned to both %d and %d: keep one", storage, earlier, n)
		}
		copies[storage] = n
	}
	return copies, nil
}

func parseEmail(value string) (string, error) {
	address, err := mail.ParseAddress(strings.TrimPrefix(value, "mailto:"))
	if err != nil {
		return "", errors.New("not an email address: write it as ops@example.com")
	}
	return address.Address, nil
}

func parseRedisPrefix(value string) (string, error) {
	if !redisPrefix.MatchString(value) {
		return "", fmt.Errorf("%s is not allowed: use letters, digits and . : / _ -", quote(value))
	}
	return value, nil
}

// parseRedisURL checks the scheme alone. The store parses the rest.
func parseRedisURL(value string) (string, error) {
	scheme, rest, _ := strings.Cut(value, "://")
	switch scheme = strings.ToLower(scheme); scheme {
	case "redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel", "redis+cluster", "rediss+cluster":
		if rest != "" {
			return scheme + "://" + rest, nil
		}
	}
	return "", errors.New("not a Redis URL: write redis://host:6379, or start with rediss://, unix://, redis+sentinel:// or redis+cluster://")
}
