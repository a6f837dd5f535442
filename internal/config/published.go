package config

import (
	"os"
	"strconv"
	"strings"
)

// Published reports whether clients reach pvegate by way of a container's published port.
func Published() bool { return PublishedPort("") != "" }

// PublishedPort returns the port by which clients reach a listener from outside its container,
// or else the listener's own. Compose has it as [ADDRESS:]PORT in PVEGATE_PORT, and Kubernetes
// sets that variable to tcp://ADDRESS:PORT for the Service.
func PublishedPort(own string) string {
	published := os.Getenv("PVEGATE_PORT")
	if n, err := strconv.ParseUint(published[strings.LastIndex(published, ":")+1:], 10, 16); err == nil && n > 0 {
		return strconv.FormatUint(n, 10)
	}
	return own
}
