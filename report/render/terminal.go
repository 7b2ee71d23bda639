package render

import (
	"regexp"
	"strings"

	"github.com/clipperhouse/displaywidth"

	"github.com/etcdlab/etcdlab/internal/words"
)

const (
	pageWidth = 100
	gutter    = "  "
)

// terminal lays the document out as plain text, in blocks with an empty line between them.
func (d document) terminal() string {
	var text blocks
	add := text.add
	for _, s := range d.Opening {
		add(wrap(words.Join(": ", s.About, words.Join(" ", s.Text, s.Besides)), pageWidth)...)
	}
	add(terminalNotes(d.Notes, true)...)
	add(wrap(d.Setup, pageWidth)...)
	for _, p := range d.Parts {
		head := underlined(p.Title, "═")
		for _, paragraph := range append([]string{p.About}, p.Settings...) {
			head = append(head, wrap(paragraph, pageWidth)...)
		}
		add(append([]string{""}, head...)...)
		for _, g := range p.tables() {
			for _, piece := range g.terminal(true) {
				add(piece...)
			}
			add(terminalDetails(gutter, g.Legend, widestName(g.Legend))...)
		}
		for _, l := range p.Lists {
			add(append(underlined(l.Title, "─"), terminalNotes(l.Notes, true)...)...)
		}
		add(wrap(p.Conclusion, pageWidth)...)
		add(verbatim(p.Command)...)
	}
	return strings.Join(text, "\n")
}

// blocks are stretches of whole lines.
type blocks []string

func (b *blocks) add(lines ...string) {
	if len(lines) > 0 {
		*b = append(*b, strings.Join(lines, "\n")+"\n")
	}
}

func underlined(title, rule string) []string {
	lines := wrap(title, pageWidth)
	if len(lines) == 0 {
		return nil
	}
	return append(lines, strings.Repeat(rule, displaywidth.String(lines[0])))
}

// verbatim splits text into its own lines, and changes nothing but characters that would act on a terminal.
func verbatim(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(words.Visible(strings.ReplaceAll(strings.TrimRight(text, "\n"), "\t", " ")), "\n")
}

// terminalNotes sets notes under each other. If spaced, an empty line follows each one that has details.
func terminalNotes(notes []note, spaced bool) []string {
	var labelWidth, nameWidth int
	for _, n := range notes {
		labelWidth, nameWidth = max(labelWidth, len(n.Label.Text)), max(nameWidth, widestName(n.all()))
	}
	var lines []string
	for i, n := range notes {
		if spaced && i > 0 && len(notes[i-1].all()) > 0 {
			lines = append(lines, "")
		}
		lines = append(lines, hang(padRight(n.Label.Text, labelWidth)+gutter, n.Text)...)
		lines = append(lines, terminalDetails(padRight("", labelWidth)+gutter, n.all(), nameWidth)...)
	}
	return lines
}

// widestName is capped, because the names of a legend come from the file.
func widestName(details []detail) int {
	width := 0
	for _, d := range details {
		width = max(width, displaywidth.String(words.OneLine(d.Name)))
	}
	return min(width, pageWidth/4)
}

func terminalDetails(indent string, details []detail, nameWidth int) []string {
	var lines []string
	for _, d := range details {
		name := words.OneLine(d.Name)
		if displaywidth.String(name) > nameWidth {
			lines, name = append(lines, hang(indent, name)...), ""
		}
		label := indent + padRight(name, nameWidth) + gutter
		if d.Verbatim {
			lines = append(lines, beside(label, verbatim(d.Text))...)
		} else {
			lines = append(lines, hang(label, d.Text)...)
		}
	}
	return lines
}

// hang wraps text to the right of a label.
func hang(label, text string) []string {
	return beside(label, wrap(text, pageWidth-displaywidth.String(label)))
}

// beside puts a label before the first line, and indents the others to match.
func beside(label string, lines []string) []string {
	if len(lines) == 0 {
		return []string{strings.TrimRight(label, " ")}
	}
	for i := range lines {
		lines[i] = label + lines[i]
		label = padRight("", displaywidth.String(label))
	}
	return lines
}

var unitAhead = regexp.MustCompile(`^ m?s\b`)

// wrap breaks text into lines of at most width columns, between words where it can.
func wrap(text string, width int) []string {
	var lines []string
	for text = words.OneLine(text); text != ""; {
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
