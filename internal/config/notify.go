package config

import (
	"regexp"
	"strings"

	"github.com/pvegate/pvegate/internal/observe/notify/service"
)

// nextURL is a comma or semicolon that ends a URL. Any other is part of one, as in a list of recipients.
var nextURL = regexp.MustCompile(`[,;]+(\s|$|["']?[A-Za-z][\w+]*://)`)

func parseNotify(values []string) ([]string, error) {
	var urls []string
	for address := range strings.FieldsSeq(nextURL.ReplaceAllString(strings.Join(values, " "), " $1")) {
		urls = append(urls, unquote(address))
	}
	_, err := service.Open(urls)
	return urls, err
}
