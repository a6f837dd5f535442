package manual

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	checkout  = "../../"
	readme    = "README.md"
	operating = "docs/operating.md"
	design    = "docs/how-it-works.md"
)

var fence = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```\n")

func pages(t *testing.T) []string {
	docs, err := filepath.Glob(checkout + "docs/*.md")
	require.NoError(t, err)
	for i := range docs {
		docs[i] = "docs/" + filepath.Base(docs[i])
	}
	return append(docs, readme)
}

func read(t *testing.T, file string) string {
	t.Helper()
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	return string(data)
}

// sections returns the text under each second-level heading of a page.
func sections(t *testing.T, page string) map[string]string {
	found := map[string]string{}
	for _, section := range strings.Split(read(t, checkout+page), "\n## ")[1:] {
		heading, text, _ := strings.Cut(section, "\n")
		found[heading] = text
	}
	return found
}

// block is a fenced piece of a page.
type block struct{ language, text string }

func blocks(text string) (found []block) {
	for _, match := range fence.FindAllStringSubmatch(text, -1) {
		found = append(found, block{match[1], match[2]})
	}
	return found
}

// commands returns an sh block's commands, without their comments.
func (b block) commands() (found []string) {
	for line := range strings.Lines(strings.ReplaceAll(b.text, "\\\n", "")) {
		if command, _, _ := strings.Cut(" "+line, " # "); strings.TrimSpace(command) != "" {
			found = append(found, strings.TrimSpace(command))
		}
	}
	return found
}

// pattern matches a text in which "…" stands for anything on the line, and a space for any spacing.
func pattern(text string) *regexp.Regexp {
	spaced := strings.Join(strings.Fields(regexp.QuoteMeta(text)), `\s+`)
	return regexp.MustCompile(strings.ReplaceAll(spaced, "…", ".*"))
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	link, heading, punctuation := regexp.MustCompile(`\]\(([^)#]*)(#[^)]*)?\)`), regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	for _, page := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(read(t, checkout+page), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = path.Join(path.Dir(page), match[1])
			}
			_, err := os.Stat(checkout + target)
			require.NoError(t, err, page)
			if anchor == "" {
				continue
			}
			var anchors []string
			for _, title := range heading.FindAllStringSubmatch(fence.ReplaceAllString(read(t, checkout+target), ""), -1) {
				anchors = append(anchors, "#"+strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
			}
			require.Contains(t, anchors, anchor, "%s links to %s", page, target)
		}
	}
}

func TestTheClonesPathNamesFunctionsThatAreThere(t *testing.T) {
	steps := regexp.MustCompile("`(\\w+)` in \\[[^]]*\\]\\(\\.\\./([^)]*)\\)").FindAllStringSubmatch(sections(t, design)["One clone"], -1)
	require.NotEmpty(t, steps)
	for _, step := range steps {
		require.True(t, regexp.MustCompile(`(?m)^(func|type) (\(.*\) )?`+step[1]+`\b`).MatchString(read(t, checkout+step[2])), "%s has no %s", step[2], step[1])
	}
}
