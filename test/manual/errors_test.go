package manual

import (
	"crypto/x509"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/observe/finding"
)

// source returns the text of some of the product's files, without comments, and with
// each string that is continued on the next line made whole.
func source(t *testing.T, keep func(path string) bool) string {
	var code strings.Builder
	for _, dir := range []string{"cmd", "internal", "proxy", "rules"} {
		require.NoError(t, filepath.WalkDir(checkout+dir, func(path string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(path, ".go") && keep(path) {
				code.WriteString(read(t, path))
			}
			return err
		}))
	}
	return regexp.MustCompile(`(?m)(^|\s)// .*|" ?\+\n\s*"`).ReplaceAllString(code.String(), "")
}

func TestTheErrorTextsStillStandInTheCode(t *testing.T) {
	simulated := func(path string) bool { return strings.Contains(path, "pvesim") }
	// The page marks a text that is not pvegate's with its author. Those of other programs cannot be checked here.
	byAuthor := map[string]string{
		"":        source(t, func(path string) bool { return !simulated(path) && !strings.HasSuffix(path, "_test.go") }),
		"Proxmox": source(t, simulated),
		"Go": x509.UnknownAuthorityError{}.Error() + x509.CertificateInvalidError{Reason: x509.CANotAuthorizedForThisName}.Error() +
			x509.HostnameError{Certificate: &x509.Certificate{DNSNames: []string{"localhost"}}, Host: "gate"}.Error(),
	}
	rows := regexp.MustCompile("(?m)^\\| (`.*?) \\|").FindAllStringSubmatch(read(t, checkout+"docs/troubleshooting.md"), -1)
	require.NotEmpty(t, rows)
	for _, row := range rows {
		for _, text := range regexp.MustCompile("`([^`]+)`(?: \\((\\w+)\\))?").FindAllStringSubmatch(row[1], -1) {
			if author := text[2]; author != "capmox" && author != "Python" && author != "OpenSSL" {
				assert.True(t, pattern(text[1]).MatchString(byAuthor[author]), "docs/troubleshooting.md quotes %s, which the code no longer says", text[0])
			}
		}
	}
}

func TestTheReferenceListsEveryKindOfFinding(t *testing.T) {
	listed := sections(t, "docs/reference.md")["Findings"]
	for _, kind := range finding.Kinds {
		assert.True(t, strings.Contains(listed, "`"+string(kind)+"`"), "docs/reference.md lacks the finding %s", kind)
	}
}
