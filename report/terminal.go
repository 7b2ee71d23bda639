package report

import (
	"regexp"
	"strings"

	"github.com/clipperhouse/displaywidth"
)

const (
	pageWidth = 100
	gutter    = "  "
)

// terminal sets the document as plain text, in blocks with an empty line between them.
func (d document) terminal() string {
	var blocks []string
	add := func(lines ...string) {
		if len(lines) > 0 {
			blocks = append(blocks, strings.Join(lines, "\n")+"\n")
		}
	}
	for i, p := range d.Parts {
		head := wrap(p.Title, pageWidth)
		if len(head) > 0 {
			head = append(head, strings.Repeat("═", displaywidth.String(head[0])))
			if i > 0 {
				head[0] = "\n" + head[0]
			}
		}
		head = append(head, wrap(p.About, pageWidth)...)
		add(append(head, wrap(p.Settings, pageWidth)...)...)
		for _, g := range p.tables() {
			for _, piece := range g.terminal() {
				add(piece...)
			}
		}
		add(terminalNotes(p.Notes)...)
		add(wrap(p.Conclusion, pageWidth)...)
	}
	add(wrap(d.Footer, pageWidth)...)
	return strings.Join(blocks, "\n")
}

func terminalNotes(notes []note) []string {
	var labelWidth, nameWidth int
	for _, n := range notes {
		labelWidth = max(labelWidth, len(n.Label.Text))
		for _, d := range n.Details {
			nameWidth = max(nameWidth, len(d.Name))
		}
	}
	var lines []string
	for i, n := range notes {
		if i > 0 && len(notes[i-1].Details) > 0 {
			lines = append(lines, "")
		}
		lines = append(lines, hang(padRight(n.Label.Text, labelWidth)+gutter, n.Text)...)
		for _, d := range n.Details {
			lines = append(lines, hang(padRight("", labelWidth)+gutter+padRight(d.Name, nameWidth)+gutter, d.Text)...)
		}
	}
	return lines
}

// hang wraps text to the right of a label.
func hang(label, text string) []string {
	lines := wrap(text, pageWidth-len(label))
	if len(lines) == 0 {
		return []string{strings.TrimRight(label, " ")}
	}
	for i := range lines {
		lines[i] = label + lines[i]
		label = padRight("", len(label))
	}
	return lines
}

var unitAhead = regexp.MustCompile(`^ m?s\b`)

// wrap breaks text into lines of at most width columns, between words where it can.
func wrap(text string, width int) []string {
	var lines []string
	for text = oneLine(text); text != ""; {
		end, used := 0, 0
		for letters := displaywidth.StringGraphemes(text); letters.Next(); end += len(letters.Value()) {
			if used += letters.Width(); used > width && end > 0 {
				space := strings.LastIndexByte(text[:end+1], ' ')
				if space > 0 && unitAhead.MatchString(text[space:]) { // it stays with its figure
					space = strings.LastIndexByte(text[:space], ' ')
				}
				if space > 0 {
					end = space
				}
				break
			}
		}
		lines = append(lines, text[:end])
		text = strings.TrimPrefix(text[end:], " ")
	}
	return lines
}

func padding(text string, width int) string {
	return strings.Repeat(" ", max(0, width-displaywidth.String(text)))
}

func padRight(text string, width int) string { return text + padding(text, width) }
