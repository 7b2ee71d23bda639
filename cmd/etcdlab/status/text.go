package status

import (
	"fmt"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

const (
	longestValue = 80
	// longestKey is more generous, since a name has to be copied whole.
	longestKey = 300
)

func shorten(text string, longest int) string {
	if short := fmt.Sprintf("%.*s", longest, text); short != text {
		return short + "…"
	}
	return text
}

// isPlain reports whether text shows as itself, on one line.
func isPlain(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) || r == '\uFFFD' })
}

// printable makes somebody else's text short, and safe to show on one line of a terminal.
func printable(text string) string {
	if text = shorten(text, longestValue); !isPlain(text) {
		return strconv.Quote(text)
	}
	return text
}

// quoted names a key within a sentence.
func quoted(key string) string { return strconv.Quote(shorten(key, longestKey)) }

// keyCell names a key in a table, with quotes only if it could be misread without them.
func keyCell(key string) string {
	if key == "" || !isPlain(key) || strings.ContainsAny(key, ` "`) {
		return quoted(key)
	}
	return shorten(key, longestKey)
}

// shellCommand quotes words for bash or zsh. It fails for a word that no command line can carry, or that would fill the screen.
func shellCommand(words []string) (_ string, ok bool) {
	var command []string
	for _, word := range words {
		switch {
		case strings.Contains(word, "\x00") || len(word) > 4096:
			return "", false
		case isPlain(word) && !strings.HasPrefix(word, "="): // zsh would put a program's path in its place.
			command = append(command, shellescape.Quote(word))
		default:
			command = append(command, "$'"+escapeBytes(word)+"'")
		}
	}
	return strings.Join(command, " "), true
}

// escapeBytes leaves no quote in its result, so a shell that does not know $'…' still sees one harmless word.
func escapeBytes(word string) string {
	var out strings.Builder
	for _, b := range []byte(word) {
		if b < ' ' || b > '~' || strings.IndexByte(`'\!`, b) >= 0 {
			fmt.Fprintf(&out, `\x%02x`, b)
		} else {
			out.WriteByte(b)
		}
	}
	return out.String()
}
