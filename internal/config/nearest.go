package config

import "strings"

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

// distance is Levenshtein's, without regard to case.
func distance(a, b string) int {
	a, b = strings.ToLower(a), strings.ToLower(b)
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
