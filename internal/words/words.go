// Package words makes text fit to print.
package words

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Visible spells out the characters that act rather than show, such as a terminal's escape or a
// change of writing direction. It spells them as JSON does, and leaves line breaks alone.
func Visible(text string) string {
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

// OneLine makes text from a file fit to print within a line of ours.
func OneLine(text string) string {
	return Visible(strings.Join(strings.Fields(text), " "))
}

// Join joins the texts that are not empty.
func Join(separator string, texts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return text == "" }), separator)
}

// JSON writes a value as indented JSON that is safe to print on a terminal.
func JSON(value any) (string, error) {
	encoded, err := json.MarshalIndent(value, "", "  ")
	return Visible(string(encoded)) + "\n", err
}

// And lists words as a sentence does: "a, b and c".
func And(words []string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " and " + words[len(words)-1]
}

// Plural writes a count, or the text of one, with its noun: "1 member", "3 members".
func Plural[N int | string](n N, noun string) string {
	count := fmt.Sprint(n)
	if count != "1" {
		noun += "s"
	}
	return count + " " + noun
}

// Distinct keeps the first of each value.
func Distinct[T comparable](values []T) []T {
	var firsts []T
	seen := map[T]bool{}
	for _, value := range values {
		if !seen[value] {
			seen[value] = true
			firsts = append(firsts, value)
		}
	}
	return firsts
}

// When returns the text if the condition holds, and otherwise nothing.
func When(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// Form picks the wording that agrees with a count: "is" or "are".
func Form(count int, one, several string) string {
	if count == 1 {
		return one
	}
	return several
}

// FirstFew counts the names beyond most, unless there is only one, which takes no more room than its count.
func FirstFew(names []string, most int) []string {
	if len(names) <= most+1 {
		return names
	}
	return append(names[:most:most], fmt.Sprintf("%d more", len(names)-most))
}
