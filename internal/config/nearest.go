package config

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known name that word was most likely meant to be.
func Nearest(word string, known []string) string {
	best, least := "", 0
	for _, name := range known {
		cost := 2 * distance(word, name)
		// "fingerprint" is many edits from "upstream-fingerprint", and means it.
		if len(word) > 3 && strings.Contains(name, word) {
			cost = min(cost, 5)
		}
		if best == "" || cost < least {
			best, least = name, cost
		}
	}
	return best
}

// distance counts the edits between two words, without regard to case.
func distance(a, b string) int {
	return levenshtein.ComputeDistance(strings.ToLower(a), strings.ToLower(b))
}
