package notify

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/pvegate/pvegate/internal/config"
)

// maxLine keeps a line, with its label, within what e-mail allows.
const maxLine = 900

// markup finds what begins a mention, a link or a style, in Slack, Markdown or HTML. A
// webhook may lead to any of them. Nothing matches in a name that Proxmox accepts for a guest.
var markup = regexp.MustCompile(`[<*~]|\]\(|://|\B@|\b_`)

// plain makes text from outside harmless, by spelling out the first character of any markup.
func plain(text string) string {
	return line(markup.ReplaceAllStringFunc(strings.ReplaceAll(config.Printable(strings.TrimSpace(text)), "`", "'"), func(found string) string {
		return fmt.Sprintf(`\x%02x%s`, found[0], found[1:])
	}))
}

func line(text string) string {
	text = config.Printable(text)
	if len(text) > maxLine {
		return strings.ToValidUTF8(text[:maxLine], "") + "..."
	}
	return text
}
