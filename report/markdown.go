package report

import (
	"fmt"
	"regexp"
	"strings"
)

// markdown sets the document in GitHub's dialect.
func (d document) markdown() string {
	var blocks []string
	add := func(form, text string) {
		if text = escapeMarkdown(text); text != "" {
			blocks = append(blocks, fmt.Sprintf(form, text)+"\n")
		}
	}
	for _, p := range d.Parts {
		add("## %s", p.Title)
		add("%s", p.About)
		add("Settings: %s.", p.Settings)
		for _, g := range p.tables() {
			if g.Minor {
				add("<details><summary>%s</summary>", g.Title)
				blocks = append(blocks, g.markdown(), "</details>\n")
			} else {
				add("### %s", g.Title)
				blocks = append(blocks, g.markdown())
			}
		}
		if len(p.Notes) > 0 {
			blocks = append(blocks, markdownNotes(p.Notes))
		}
		add("%s", p.Conclusion)
	}
	add("<sub>%s</sub>", d.Footer)
	return strings.Join(blocks, "\n")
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
			case text == "" || text == noFigure:
			case r.Quoted:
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

func markdownNotes(notes []note) string {
	var out strings.Builder
	for _, n := range notes {
		fmt.Fprintf(&out, "- **%s**: %s\n", n.Label.Text, escapeInline(n.Text))
		for _, d := range n.Details {
			fmt.Fprintf(&out, "  - %s: %s\n", d.Name, escapeInline(d.Text))
		}
	}
	return out.String()
}

var (
	// An underscore between letters is plain text, and common in names.
	inlineMarkup = regexp.MustCompile("[\\\\`*\\[\\]<>|~&$#]|\\B_\\B_+|\\b_+|_+\\b")
	// GitHub makes links of addresses and mentions after it has undone the escapes.
	linkStart   = regexp.MustCompile(`(?i)(@|:/|www)([\pL\pN/.])`)
	blockMarker = regexp.MustCompile(`^(\d*)([-+=]|[.)](?: |$))`)
)

func escapeInline(text string) string {
	text = inlineMarkup.ReplaceAllStringFunc(oneLine(text), func(markup string) string {
		return `\` + strings.Join(strings.Split(markup, ""), `\`)
	})
	return linkStart.ReplaceAllString(text, "$1<!---->$2")
}

// escapeMarkdown is for text that may start a line, where it could also open a list or a rule.
func escapeMarkdown(text string) string {
	return blockMarker.ReplaceAllString(escapeInline(text), `$1\$2`)
}
