package listener

import (
	"bytes"
	"unicode/utf8"
)

const (
	endOfHead = "\r\n\r\n"
	// reasonOffset is where the phrase starts in a status line.
	reasonOffset = len("HTTP/1.1 200 ")
	closeHeader  = "\r\nConnection: close"
)

// part is what the next write to a connection holds.
type part int

const (
	payload part = iota
	statusLine
	interimHead
)

// statusWriter finds the status line of one response by its place, never by searching.
// net/http flushes after each response and each 1xx, so a status line always starts a write.
type statusWriter struct {
	next part
	// matched counts the bytes of endOfHead that the last write ended with.
	matched int
	// announcedClose says that closeHeader was added, so the connection must be closed.
	announcedClose bool
}

// rewrite returns what to send in place of p. With closing, the response also ends its connection.
func (w *statusWriter) rewrite(p []byte, reason string, closing bool) []byte {
	if w.next == statusLine {
		end := bytes.Index(p, []byte("\r\n"))
		if end < reasonOffset || !bytes.HasPrefix(p, []byte("HTTP/1.")) {
			w.next = payload
			return p
		}
		code := p[reasonOffset-4 : reasonOffset-1]
		if switching := string(code) == "101"; code[0] != '1' || switching {
			w.next = payload
			w.announcedClose = closing && !switching && !hasConnectionHeader(p)
			return replaceReason(p, end, reason, w.announcedClose)
		}
		w.next = interimHead
	}
	if w.next == interimHead {
		w.skipInterim(p)
	}
	return p
}

func (w *statusWriter) skipInterim(p []byte) {
	for _, b := range p {
		if b != endOfHead[w.matched] {
			w.matched = 0
		} else if w.matched++; w.matched == len(endOfHead) {
			w.next, w.matched = statusLine, 0
			return
		}
	}
}

func hasConnectionHeader(p []byte) bool {
	head, _, _ := bytes.Cut(p, []byte(endOfHead))
	return bytes.Contains(head, []byte("\r\nConnection:"))
}

// replaceReason rewrites the status line p[:end]. It copies nothing where nothing changes.
func replaceReason(p []byte, end int, reason string, addClose bool) []byte {
	standard := reason == "" || reason == string(p[reasonOffset:end])
	if standard && !addClose {
		return p
	}
	out := make([]byte, 0, len(p)+min(len(reason), MaxReasonBytes)+len(closeHeader))
	if standard {
		out = append(out, p[:end]...)
	} else {
		out = appendReason(append(out, p[:reasonOffset]...), reason)
	}
	if addClose {
		out = append(out, closeHeader...)
	}
	return append(out, p[end:]...)
}

// appendReason puts a space for each control character but the tab, which HTTP allows.
func appendReason(out []byte, reason string) []byte {
	if len(reason) > MaxReasonBytes {
		cut := MaxReasonBytes
		for cut > MaxReasonBytes-utf8.UTFMax+1 && !utf8.RuneStart(reason[cut]) {
			cut--
		}
		reason = reason[:cut]
	}
	for _, b := range []byte(reason) {
		if b < ' ' && b != '\t' || b == 0x7f {
			b = ' '
		}
		out = append(out, b)
	}
	return out
}
