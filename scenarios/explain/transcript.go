package explain

import (
	"regexp"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/etcdlab/etcdlab/internal/words"
)

// transcript collects the traffic of a step.
type transcript struct {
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
func (t *transcript) add(who string, sign sign, text string) (fill func(string)) {
	return t.append(&line{who, sign, text})
}

// ask appends a request, and returns a way to fill in the reply below it.
func (t *transcript) ask(who, request string) (answer func(string)) {
	return t.append(&line{who, sends, request}, &line{sign: hears})
}

func (t *transcript) append(lines ...*line) (fillLast func(string)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lines = append(t.lines, lines...)
	return func(text string) {
		t.mu.Lock()
		defer t.mu.Unlock()
		lines[len(lines)-1].text = text
	}
}

// flush lays out the lines since the last flush.
func (t *transcript) flush() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	names := 0
	for _, l := range t.lines {
		names = max(names, len(words.When(l.text != "", l.who)))
	}
	var out strings.Builder
	for _, l := range t.lines {
		if l.text != "" {
			lead := indent + pad(l.who, names) + " " + string(l.sign) + " "
			out.WriteString(hang(lead, shorten(strings.ReplaceAll(l.text, t.prefix, ""))))
		}
	}
	if t.lines = nil; out.Len() == 0 {
		return ""
	}
	return "\n" + out.String()
}

var leaseID = regexp.MustCompile(`\b[0-9a-f]{12}([0-9a-f]{4})\b`)

// shorten cuts lease IDs to their last four digits, also where they are part of a key.
func shorten(text string) string { return leaseID.ReplaceAllString(text, "$1") }
