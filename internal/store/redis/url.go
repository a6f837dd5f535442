package redis

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// address is a parsed Options.URL.
type address struct {
	redis.UniversalOptions
	socket, tls bool
}

var errMalformedURL = errors.New("it is malformed: check the hosts and ports, and percent-encode any / ? # or % in a password")

// CheckURL reports what is wrong with an Options.URL, without connecting to it.
func CheckURL(raw string) error {
	_, err := parseURL(raw)
	return err
}

// parseURL never quotes the URL in an error, as any part of a malformed one may be a password.
// The parsers of go-redis do quote it, take no list of hosts, and give the user to the sentinels.
func parseURL(raw string) (a address, err error) {
	scheme, rest, _ := strings.Cut(raw, "://")
	sentinel := false
	switch scheme {
	case "redis", "rediss":
	case "unix":
		a.socket = true
	case "redis+sentinel", "rediss+sentinel":
		sentinel = true
	case "redis+cluster", "rediss+cluster":
		a.IsClusterMode = true
	default:
		return a, errors.New("it must start with redis://, redis+sentinel://, redis+cluster://, their rediss forms, or unix://")
	}
	a.tls = strings.HasPrefix(scheme, "rediss")

	// net/url takes one host only, so it gets the URL without the list.
	end := strings.IndexAny(rest+"/", "/?#")
	start := strings.LastIndex(rest[:end], "@") + 1
	hosts := rest[start:end]
	u, err := url.Parse("redis://" + rest[:start] + "hosts" + rest[end:])
	if err != nil || u.Fragment != "" || !a.socket && strings.Contains(u.EscapedPath(), "@") {
		return a, errMalformedURL
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return a, errMalformedURL
	}
	password, hasPassword := u.User.Password()
	if a.Username, a.Password = u.User.Username(), password; a.Username != "" && !hasPassword {
		return a, errors.New("write the credentials as user:password@ or :password@")
	}

	take := func(option string) string {
		defer query.Del(option)
		return query.Get(option)
	}
	db, port := strings.Trim(u.Path, "/"), "6379"
	switch {
	case a.socket:
		if hosts != "" || db == "" {
			return a, errors.New("a socket is written unix:///path/to/redis.sock")
		}
		a.Addrs, db = []string{u.Path}, take("db")
	case sentinel:
		if a.MasterName, db, _ = strings.Cut(db, "/"); a.MasterName == "" {
			return a, errors.New("it needs the primary's name, as in redis+sentinel://host:26379/mymaster")
		}
		a.SentinelUsername, a.SentinelPassword, port = take("sentinel_username"), take("sentinel_password"), "26379"
	case !a.IsClusterMode && strings.Contains(hosts, ","):
		return a, errors.New("several hosts need redis+sentinel:// or redis+cluster://")
	}
	if len(query) > 0 {
		return a, errors.New("it has an unknown option: Sentinel takes sentinel_username and sentinel_password, and a socket takes db")
	}
	if a.DB, err = strconv.Atoi(cmp.Or(db, "0")); err != nil || a.DB < 0 || a.DB > 0 && a.IsClusterMode {
		return a, errors.New("the database must be a number, and 0 in a cluster")
	}
	if !a.socket {
		a.Addrs, err = parseHosts(hosts, port)
	}
	return a, err
}

func parseHosts(list, defaultPort string) (hosts []string, err error) {
	for host := range strings.SplitSeq(list, ",") {
		u, err := url.Parse("redis://" + host)
		if err != nil || u.Hostname() == "" {
			return nil, errMalformedURL
		}
		port := cmp.Or(u.Port(), defaultPort)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return nil, errMalformedURL
		}
		hosts = append(hosts, net.JoinHostPort(u.Hostname(), port))
	}
	return hosts, nil
}

// redact removes the passwords from text. Redis quotes the arguments of a command that it does not know.
func (a address) redact(text string) string {
	for _, password := range []string{a.Password, a.SentinelPassword} {
		if password != "" {
			text = strings.ReplaceAll(text, password, "***")
		}
	}
	return text
}
