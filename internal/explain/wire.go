package explain

import (
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
)

// wire collects the traffic of a step.
type wire struct {
	prefix string
	// renewals would drown the rest, so they are shown only where they are the point.
	renewals atomic.Bool

	mu    sync.Mutex
	lines []*line
}

type line struct {
	who  string
	sign sign
	text string
}

type sign string

const (
	sends sign = "→"
	hears sign = "←"
	notes sign = "·"
)

// add appends a line, and returns a way to fill it in later. A line without text is not shown.
func (w *wire) add(who string, sign sign, text string) (fill func(string)) {
	return w.append(&line{who, sign, text})
}

// ask appends a request, and returns a way to fill in the reply below it.
func (w *wire) ask(who, request string) (answer func(string)) {
	return w.append(&line{who, sends, request}, &line{sign: hears})
}

func (w *wire) append(lines ...*line) (fillLast func(string)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lines = append(w.lines, lines...)
	return func(text string) {
		w.mu.Lock()
		defer w.mu.Unlock()
		lines[len(lines)-1].text = text
	}
}

// flush lays out the lines since the last flush.
func (w *wire) flush() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	names := 0
	for _, l := range w.lines {
		names = max(names, len(when(l.text != "", l.who)))
	}
	var out strings.Builder
	for _, l := range w.lines {
		if l.text != "" {
			lead := indent + pad(l.who, names) + " " + string(l.sign) + " "
			out.WriteString(hang(lead, shorten(strings.ReplaceAll(l.text, w.prefix, ""))))
		}
	}
	if w.lines = nil; out.Len() == 0 {
		return ""
	}
	return "\n" + out.String()
}

var leaseID = regexp.MustCompile(`\b[0-9a-f]{12}([0-9a-f]{4})\b`)

// shorten cuts lease IDs to their last four digits, also where they are part of a key.
func shorten(text string) string { return leaseID.ReplaceAllString(text, "$1") }
