package explain

import (
	"strings"
	"unicode/utf8"

	"github.com/etcdlab/etcdlab/internal/words"
)

const (
	// width leaves the last of 80 columns free, where some terminals would add an empty line.
	width  = 79
	indent = "    "
	gutter = "  "
)

// List shows the topics.
func List() string {
	var out strings.Builder
	for _, topic := range Topics {
		out.WriteString(hang(gutter+pad(topic.Name, 11), topic.Summary))
	}
	return out.String()
}

func pad(text string, to int) string {
	return text + strings.Repeat(" ", max(to-utf8.RuneCountInString(text), 0))
}

// hang wraps text to the right of its lead.
func hang(lead, text string) string {
	var out strings.Builder
	margin := utf8.RuneCountInString(lead)
	for paragraph := range strings.SplitSeq(text, "\n") {
		for _, line := range wrap(paragraph, width-margin) {
			out.WriteString(pad(lead, margin) + line + "\n")
			lead = ""
		}
	}
	return out.String()
}

// wrap breaks at a space if it can, else after a comma, else anywhere.
func wrap(text string, room int) (lines []string) {
	for utf8.RuneCountInString(text) > room {
		runes := []rune(text)
		fits := string(runes[:room])
		cut := strings.LastIndex(string(runes[:room+1]), " ")
		if cut <= 0 {
			cut = strings.LastIndex(fits, ",") + 1
		}
		if cut == 0 {
			cut = len(fits)
		}
		lines, text = append(lines, text[:cut]), strings.TrimLeft(text[cut:], " ")
	}
	return append(lines, text)
}

// table aligns rows under a title. The second column gives way if they are too wide.
func table(title string, rows [][]string) string {
	widths := make([]int, len(rows[0]))
	total := len(indent) + len(gutter)*(len(widths)-1)
	for i := range widths {
		for _, row := range rows {
			widths[i] = max(widths[i], utf8.RuneCountInString(row[i]))
		}
		total += widths[i]
	}
	widths[1] = max(widths[1]-max(total-width, 0), len(rows[0][1]))

	out := hang(indent, title)
	for _, row := range rows {
		for n, piece := range wrap(row[1], widths[1]) {
			line := indent
			for i, cell := range row {
				line += pad(words.When(i == 1, piece)+words.When(i != 1 && n == 0, cell), widths[i]) + gutter
			}
			out += strings.TrimRight(line, " ") + "\n"
		}
	}
	return out
}
