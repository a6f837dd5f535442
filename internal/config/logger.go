package config

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/mattn/go-isatty"
	"github.com/rs/zerolog"
)

// Logger returns a logger that writes text or JSON to w, as format says. With
// "auto" it writes text to a terminal and JSON to anything else.
func Logger(w io.Writer, level zerolog.Level, format string) zerolog.Logger {
	out, terminal := zerolog.SyncWriter(w), IsTerminal(w)
	if format == "text" || terminal && format != "json" {
		out = zerolog.ConsoleWriter{
			Out:                 out,
			NoColor:             !terminal,
			TimeFormat:          "15:04:05.000",
			FormatMessage:       printable,
			FormatFieldValue:    printable,
			FormatErrFieldValue: printable,
			// zerolog takes "caller" for a source position. Here it is a Proxmox user.
			PartsOrder:   []string{zerolog.TimestampFieldName, zerolog.LevelFieldName, zerolog.MessageFieldName, zerolog.CallerFieldName},
			FormatCaller: callerField,
		}
	}
	// zerolog's own timestamp has whole seconds unless a global is changed.
	stamp := zerolog.HookFunc(func(e *zerolog.Event, _ zerolog.Level, _ string) {
		e.Str(zerolog.TimestampFieldName, time.Now().Format("2006-01-02T15:04:05.000Z07:00"))
	})
	return zerolog.New(out).Level(level).Hook(stamp)
}

// IsTerminal reports whether a person is reading w.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && isatty.IsTerminal(file.Fd())
}

func callerField(decoded any) string {
	if decoded == nil {
		return ""
	}
	return "caller=" + printable(decoded)
}

func printable(decoded any) string {
	if decoded == nil {
		return ""
	}
	return Printable(fmt.Sprintf("%s", decoded))
}

// Printable escapes whatever could start a new line or steer a terminal.
func Printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if strconv.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
