package config

import "strings"

// parseNotify splits at spaces only, since a service's URL may have commas in it.
func parseNotify(values []string) ([]string, error) {
	return strings.Fields(strings.Join(values, " ")), nil
}
