package config

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/pvegate/pvegate/internal/wholefile"
)

const (
	minSecretKey  = 32
	secretKeyFile = "secret-key"
)

func parseSecretKey(value string) (string, error) {
	if n := utf8.RuneCountInString(value); n < minSecretKey {
		return "", fmt.Errorf("the key has %d characters and needs %d: make one with `openssl rand -hex 32`", n, minSecretKey)
	}
	return value, nil
}

// readSecretFile never names the path: it may be the secret, set in the wrong variable.
func readSecretFile(path, origin string) (entry, error) {
	data, err := readSmallFile(path)
	if err != nil {
		return entry{}, fmt.Errorf("%s: cannot read the file it names (%w): check the path and its permissions", origin, err)
	}
	value := fileText(data)
	if value == "" {
		return entry{}, fmt.Errorf("%s: the file it names is empty: put the value in it", origin)
	}
	return entry{values: []string{value}, origin: origin}, nil
}

// fileText drops the byte order mark and line ending that editors and shells add.
func fileText(data []byte) string {
	if decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data); err == nil {
		data = decoded
	}
	return strings.TrimSpace(string(data))
}

// Secret returns the key that seals stored credentials. If none is set, it uses
// the one in the data directory, and makes that on first use.
func (s Settings) Secret() (string, error) {
	if s.secretKey != "" {
		return s.secretKey, nil
	}
	path := filepath.Join(s.DataDir, secretKeyFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		// Read back, as another process may have been first.
		if err = wholefile.Create(path, []byte(rand.Text()+rand.Text()+"\n"), 0o600); err == nil {
			data, err = os.ReadFile(path)
		}
	}
	if err != nil {
		return "", fmt.Errorf("cannot keep the secret key (%w): set --data-dir to a directory that this user can write", err)
	}
	key, err := parseSecretKey(fileText(data))
	if err != nil {
		return "", fmt.Errorf("%s is too short to be the secret key: restore it from a backup, or set PVEGATE_SECRET_KEY", path)
	}
	return key, nil
}

// ExistingSecret is Secret for the commands that must not make a key.
func (s Settings) ExistingSecret() (string, error) {
	if s.secretKey == "" {
		if _, err := os.ReadFile(filepath.Join(s.DataDir, secretKeyFile)); err != nil {
			return "", fmt.Errorf("cannot read the secret key (%w): run this as root or as the user that pvegate serves as, "+
				"with its --data-dir, or set PVEGATE_URL and PVEGATE_TOKEN", err)
		}
	}
	return s.Secret()
}
