package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// line is one line of the table. Without a target it is there for comparison.
type line struct {
	work, pvegate, beside, ratio, target string
	met                                  bool
}

func table(lines []line) string {
	var text strings.Builder
	text.WriteString("| Work | pvegate | Beside | Ratio | Target | Result |\n|---|---|---|---|---|---|\n")
	for _, l := range lines {
		result := "**missed**"
		if l.target == "" {
			result = ""
		} else if l.met {
			result = "met"
		}
		fmt.Fprintf(&text, "| %s |\n", strings.Join([]string{l.work, l.pvegate, l.beside, l.ratio, l.target, result}, " | "))
	}
	return text.String()
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

func seconds(d time.Duration) string { return fmt.Sprintf("%.1f s", d.Seconds()) }

func millis(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

func megabytes(n int64) string { return fmt.Sprintf("%.1f MB", float64(n)/1e6) }
