package report

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
)

// visible spells out the characters that act rather than show, such as a terminal's escape or a
// change of writing direction. It spells them as JSON does, and leaves line breaks alone.
func visible(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) || r == '\n' {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// oneLine makes text from a file fit to print within a line of ours.
func oneLine(text string) string {
	return visible(strings.Join(strings.Fields(text), " "))
}
