package config

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNotifyURLsAreSplitOnlyBetweenURLs(t *testing.T) {
	urls := []string{"smtp://mail.test/?from=a@b.test&to=c@d.test,e@f.test", "ntfy://ntfy.test/topic?tags=a,b", "generic+https://hook.test/a;b"}
	for _, between := range []string{",", " ", ", ", ";", "\r\n", ",\n"} {
		parsed, err := parseNotify([]string{strings.Join(urls, between) + between})
		require.NoError(t, err)
		require.Equal(t, urls, parsed, "%q", between)
	}
}

func TestABadNotifyURLIsNamedByItsPlaceAlone(t *testing.T) {
	for address, want := range map[string]string{
		"hunter2":                                   "URL 2 must start with",
		"hunter2://host":                            "URL 2 must start with",
		"https://hook.test/hunter2":                 "generic+https://",
		"ntfy://hunter2":                            "URL 2 (ntfy) lacks a part",
		"ntfy://ntfy.test/a?hunter2=1":              "an option that is not known",
		"ntfy://ntfy.test/hunter2?title=a%0d%0aX:y": "cannot be read",
		"gotify://gotify.test/hunter2":              "an application's token",
		"slack://hook:hunter2@webhook":              "the three parts",
		"smtp://a:hunter2#@mail.test/":              "percent-encode",
		"smtp://a:hunter2@mail.test/?from=a@b.test": "to=ADDRESS",
		"generic://hook.test/?template=hunter2":     "no template but json",

		"smtp://a:hunter2@mail.test/?from=a@b.test&to=a@b.test&usehtml=yes":                               "would not stay text",
		`gotify://gotify.test/Ahunter2hunter2?extras={"client::display":{"contentType":"text/markdown"}}`: "would not stay text",
	} {
		_, err := parseNotify([]string{"ntfy://ntfy.test/good", address})
		require.ErrorContains(t, err, want, address)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
