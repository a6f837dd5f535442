package redis

import (
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"
)

type topology int

const (
	serverKind topology = iota
	socketKind
	sentinelKind
	clusterKind
)

var schemes = map[string]topology{
	"redis": serverKind, "rediss": serverKind, "unix": socketKind,
	"redis+sentinel": sentinelKind, "rediss+sentinel": sentinelKind,
	"redis+cluster": clusterKind, "rediss+cluster": clusterKind,
}

// address is a parsed Options.URL.
type address struct {
	kind                               topology
	tls                                bool
	hosts                              []string
	db                                 int
	primaryName                        string
	username, password                 string
	sentinelUsername, sentinelPassword string
}

var errMalformedURL = errors.New("it is malformed: check the hosts and ports, and percent-encode any / ? # or % in a password")

// parseURL never quotes the URL in an error, as any part of a malformed one may be a password.
func parseURL(raw string) (address, error) {
	scheme, rest, _ := strings.Cut(raw, "://")
	kind, known := schemes[scheme]
	if !known {
		return address{}, errors.New("it must start with redis://, redis+sentinel://, redis+cluster://, their rediss forms, or unix://")
	}
	// net/url takes one host only, so it gets the URL without the list.
	end := strings.IndexAny(rest+"/", "/?#")
	start := strings.LastIndex(rest[:end], "@") + 1
	u, err := url.Parse("redis://" + rest[:start] + "hosts" + rest[end:])
	if err != nil || u.Fragment != "" || kind != socketKind && strings.Contains(u.EscapedPath(), "@") {
		return address{}, errMalformedURL
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return address{}, errMalformedURL
	}

	a := address{kind: kind, tls: strings.HasPrefix(scheme, "rediss"), username: u.User.Username()}
	var hasPassword bool
	if a.password, hasPassword = u.User.Password(); a.username != "" && !hasPassword {
		return address{}, errors.New("write the credentials as user:password@ or :password@")
	}
	take := func(option string) string {
		defer query.Del(option)
		return query.Get(option)
	}
	db := strings.Trim(u.Path, "/")
	switch kind {
	case socketKind:
		if start != end || db == "" {
			return address{}, errors.New("a socket is written unix:///path/to/redis.sock")
		}
		a.hosts, db = []string{u.Path}, take("db")
	case sentinelKind:
		if a.primaryName, db, _ = strings.Cut(db, "/"); a.primaryName == "" {
			return address{}, errors.New("it needs the primary's name, as in redis+sentinel://host:26379/mymaster")
		}
		a.sentinelUsername, a.sentinelPassword = take("sentinel_username"), take("sentinel_password")
	}
	if len(query) > 0 {
		return address{}, errors.New("it has an unknown option: Sentinel takes sentinel_username and sentinel_password, and a socket takes db")
	}
	if db != "" {
		if a.db, err = strconv.Atoi(db); err != nil || a.db < 0 || a.db > 0 && kind == clusterKind {
			return address{}, errors.New("the database must be a number, and 0 in a cluster")
		}
	}
	if kind != socketKind {
		a.hosts, err = parseHosts(rest[start:end], kind)
	}
	return a, err
}

func parseHosts(list string, kind topology) ([]string, error) {
	hosts := strings.Split(list, ",")
	if len(hosts) > 1 && kind == serverKind {
		return nil, errors.New("several hosts need redis+sentinel:// or redis+cluster://")
	}
	for i, host := range hosts {
		u, err := url.Parse("redis://" + host)
		if err != nil || u.Hostname() == "" {
			return nil, errMalformedURL
		}
		port := u.Port()
		switch {
		case port == "" && kind == sentinelKind:
			port = "26379"
		case port == "":
			port = "6379"
		}
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return nil, errMalformedURL
		}
		hosts[i] = net.JoinHostPort(u.Hostname(), port)
	}
	return hosts, nil
}

// redact removes the passwords from text. Redis quotes the arguments of a command that it does not know.
func (a address) redact(text string) string {
	for _, password := range []string{a.password, a.sentinelPassword} {
		if password != "" {
			text = strings.ReplaceAll(text, password, "***")
		}
	}
	return text
}
