package render

import (
	"fmt"
	"html"
	"regexp"
	"slices"
	"strings"

	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

// longLegend is the number of entries from which Markdown folds a legend away.
const longLegend = 9

// markdown lays the document out in GitHub's dialect. It is meant for a pull request, so whatever
// needs no attention is folded away.
func (d document) markdown() string {
	var blocks []string
	for _, s := range d.Opening {
		switch {
		case s.Tone != "":
			blocks = append(blocks, paragraph("**%s**", s.Text), paragraph("%s", s.Besides))
		case s.About != "":
			blocks = append(blocks, "*"+escapeInline(s.About)+":* "+escapeInline(s.Text)+"\n")
		default:
			blocks = append(blocks, paragraph("%s", s.Text))
		}
	}
	blocks = append(blocks, markdownNotes(d.Notes), paragraph("<sub>%s</sub>", d.Setup))
	for _, p := range d.Parts {
		blocks = append(blocks, titled("## %s", p.Title, p.Folded, p.markdown()))
	}
	return words.Join("\n", blocks...)
}

func (p part) markdown() string {
	blocks := []string{paragraph("%s", p.About), paragraph("%s", strings.Join(p.Settings, " "))}
	for _, g := range p.tables() {
		blocks = append(blocks, titled("### %s", g.Title, g.Folded, words.Join("\n", g.markdown(), markdownLegend(g.Legend))))
	}
	for _, l := range p.Lists {
		blocks = append(blocks, titled("### %s", l.Title, l.Folded, markdownNotes(l.Notes)))
	}
	return words.Join("\n", append(blocks, paragraph("%s", p.Conclusion), fenced("", p.Command))...)
}

// paragraph puts text into a form, or returns nothing if there is no text.
func paragraph(form, text string) string {
	if text = escapeMarkdown(text); text == "" {
		return ""
	}
	return fmt.Sprintf(form, text) + "\n"
}

// titled puts a body under a heading, or folds it away behind its title.
func titled(heading, title string, folded bool, body string) string {
	if !folded {
		return words.Join("\n", paragraph(heading, title), body)
	}
	// A summary is HTML, in which Markdown's escapes would show.
	return "<details><summary>" + unlink(html.EscapeString(words.OneLine(title))) + "</summary>\n\n" + body + "\n</details>\n"
}

// fenced makes a block of code, with a fence longer than any that the text could close it with.
func fenced(indent, text string) string {
	if text == "" {
		return ""
	}
	length := 3
	for _, run := range backticks.FindAllString(text, -1) {
		length = max(length, len(run)+1)
	}
	fence := []string{strings.Repeat("`", length)}
	return indent + strings.Join(slices.Concat(fence, verbatim(text), fence), "\n"+indent) + "\n"
}

func markdownLegend(legend []detail) string {
	var entries []string
	for _, d := range legend {
		entries = append(entries, "<b>"+escapeInline(d.Name)+"</b>: "+escapeInline(d.Text))
	}
	if len(entries) == 0 {
		return ""
	}
	if len(entries) >= longLegend {
		return titled("", "How to read this table", true, "- "+strings.Join(entries, "\n- ")+"\n")
	}
	return "<sub>" + strings.Join(entries, "<br>") + "</sub>\n"
}

func markdownNotes(notes []note) string {
	var out strings.Builder
	for _, n := range notes {
		fmt.Fprintf(&out, "- **%s**: %s\n", n.Label.Text, escapeInline(n.Text))
		for _, d := range n.all() {
			if d.Verbatim {
				fmt.Fprintf(&out, "  - %s:\n%s", d.Name, fenced("    ", d.Text))
			} else {
				fmt.Fprintf(&out, "  - %s: %s\n", d.Name, escapeInline(d.Text))
			}
		}
	}
	return out.String()
}

func (g grid) markdown() string {
	var headings, rules []string
	for _, column := range g.Columns {
		rule := "---"
		if column.Numeric {
			rule = "--:"
		}
		headings, rules = append(headings, escapeMarkdown(column.Heading)), append(rules, rule)
	}
	var out strings.Builder
	line := func(cells []string) { fmt.Fprintf(&out, "| %s |\n", strings.Join(cells, " | ")) }
	line(headings)
	line(rules)
	for _, r := range g.Rows {
		var cells []string
		for _, c := range r.Cells {
			text := escapeInline(c.Text)
			switch {
			case text == "" || text == report.NoFigure:
			case r.Quoted, r.Heading:
				text = "*" + text + "*"
			case c.Tone == bad:
				text = "**" + text + "**"
			}
			cells = append(cells, text)
		}
		if r.Quoted {
			cells[0] = quoteMark + cells[0]
		}
		line(cells)
	}
	return out.String()
}

var (
	// An underscore between letters is plain text, and common in names.
	inlineMarkup = regexp.MustCompile("[\\\\`*\\[\\]<>|~&$#]|\\B_\\B_+|\\b_+|_+\\b")
	// GitHub makes links of addresses and mentions after it has undone the escapes.
	linkStart   = regexp.MustCompile(`(?i)(@|:/|www)([\pL\pN/.])`)
	backticks   = regexp.MustCompile("`+")
	blockMarker = regexp.MustCompile(`^(\d*)([-+=]|[.)](?: |$))`)
)

func escapeInline(text string) string {
	text = inlineMarkup.ReplaceAllStringFunc(words.OneLine(text), func(markup string) string {
		return `\` + strings.Join(strings.Split(markup, ""), `\`)
	})
	return unlink(text)
}

func unlink(text string) string { return linkStart.ReplaceAllString(text, "$1<!---->$2") }

// escapeMarkdown is for text that may start a line, where it could also open a list or a rule.
func escapeMarkdown(text string) string {
	return blockMarker.ReplaceAllString(escapeInline(text), `$1\$2`)
}
