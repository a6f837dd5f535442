package config

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	lineEnd    = regexp.MustCompile(`\r\n?|\n`)
	assignment = regexp.MustCompile(`^(export\s+)?([A-Za-z_]\w*)\s*=(.*)$`)
	// commented matches a value, quoted or not, with a comment after it.
	commented = regexp.MustCompile(`^\s*("[^"]*"|'[^']*'|(?:[^"'\s].*?)??)\s+#`)
)

// envFile is a file of NAME=value lines, as systemd and Docker Compose read them. Only Compose allows
// "export" before a name and a comment after a value, and a file is taken for its own if it is named like .env.
type envFile struct{ path, text string }

func (f envFile) forCompose() bool {
	name := filepath.Base(f.path)
	return strings.HasPrefix(name, ".env") || strings.HasSuffix(name, ".env")
}

// lines yields each line that is not blank or a comment, with its number.
func (f envFile) lines(yield func(int, string) bool) {
	for i, line := range lineEnd.Split(f.text, -1) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' && line[0] != ';' && !yield(i+1, line) {
			return
		}
	}
}

// plausible reports whether the text begins as such a file does, and so is not YAML.
func (f envFile) plausible() bool {
	for _, line := range f.lines {
		if m := assignment.FindStringSubmatch(line); m != nil {
			return m[2] == strings.ToUpper(m[2])
		}
		break
	}
	return f.forCompose()
}

// variable reads one line. Its errors quote nothing, as any part of a bad line may be a secret.
func (f envFile) variable(number int, line string) (name, value string, err error) {
	m := assignment.FindStringSubmatch(line)
	switch {
	case m == nil:
		return "", "", fmt.Errorf("%s line %d: expected NAME=value", f.path, number)
	case m[1] != "" && !f.forCompose():
		return "", "", fmt.Errorf("%s line %d: systemd ignores a line that begins with export: remove that word", f.path, number)
	}
	if before := commented.FindStringSubmatch(m[3]); before != nil && f.forCompose() {
		return m[2], before[1], nil
	}
	return m[2], m[3], nil
}
