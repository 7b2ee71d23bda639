package render

import (
	"slices"
	"strings"

	"github.com/clipperhouse/displaywidth"

	"github.com/etcdlab/etcdlab/internal/words"
)

// quoteMark leads the source of a published row.
const quoteMark = "└ "

// terminal splits the grid into as many pieces as the page's width needs. Each repeats the keys.
// If ruled, a rule follows the headings.
func (g grid) terminal(ruled bool) [][]string {
	texts := g.texts()
	widths := make([]int, len(g.Columns))
	for _, line := range texts {
		for i, text := range line {
			widths[i] = max(widths[i], displaywidth.String(text))
		}
	}
	keys := g.fitKeys(widths)
	room := pageWidth - span(keys, widths)

	var pieces [][]string
	title := wrap(g.Title, pageWidth)
	for next := len(keys); next < len(widths); title = nil {
		widths[next] = min(widths[next], room)
		shown := append(slices.Clone(keys), next)
		for next++; next < len(widths) && span(shown, widths)+widths[next] <= pageWidth; next++ {
			shown = append(shown, next)
		}
		lines := append(title, g.terminalRow(texts[0], shown, widths)...)
		if ruled {
			lines = append(lines, strings.Repeat("─", span(shown, widths)-len(gutter)))
		}
		for _, line := range texts[1:] {
			lines = append(lines, g.terminalRow(line, shown, widths)...)
		}
		pieces = append(pieces, lines)
	}
	return pieces
}

// texts gives the headings, then the rows.
func (g grid) texts() [][]string {
	texts := make([][]string, 1+len(g.Rows))
	for _, column := range g.Columns {
		texts[0] = append(texts[0], words.OneLine(column.Heading))
	}
	for i, r := range g.Rows {
		for _, c := range r.Cells {
			texts[i+1] = append(texts[i+1], words.OneLine(c.Text))
		}
		if r.Heading {
			texts[i+1][0] += ":"
		}
		if r.Quoted {
			texts[i+1][0] = quoteMark + texts[i+1][0]
		}
	}
	return texts
}

// fitKeys narrows the key columns until they leave room for figures, and lists those to repeat.
func (g grid) fitKeys(widths []int) []int {
	const mostKeys, room = 12, pageWidth * 3 / 4
	var keys []int
	for i := range min(g.Keys, mostKeys) {
		keys = append(keys, i)
		widths[i] = min(widths[i], room)
	}
	for span(keys, widths) > room {
		widths[slices.Index(widths, slices.Max(widths[:len(keys)]))]--
	}
	return keys
}

// span is the width of some columns, each with the gutter after it.
func span(columns, widths []int) int {
	total := 0
	for _, i := range columns {
		total += widths[i] + len(gutter)
	}
	return total
}

// terminalRow takes several lines if a cell is wider than its column.
func (g grid) terminalRow(texts []string, shown, widths []int) []string {
	var lines []string
	for n, i := range shown {
		for height, text := range wrap(texts[i], widths[i]) {
			if height == len(lines) {
				lines = append(lines, "")
			}
			if g.Columns[i].Numeric {
				text = padding(text, widths[i]) + text
			}
			lines[height] = padRight(lines[height], span(shown[:n], widths)) + text
		}
	}
	return lines
}
