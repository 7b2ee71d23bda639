package render

import (
	"io"
	"slices"
	"strings"

	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report/compare"
)

// WriteComparisonSummary draws a comparison as short text: the verdict, the measures that decide it if
// there is room for them in 80 lines, and every one that changed or is in doubt. more is the last line,
// which tells the reader how to see the rest.
func WriteComparisonSummary(w io.Writer, c compare.Comparison, more string) error {
	doc := comparisonDocument(c)
	var tables blocks
	var changes []note
	var legend []detail
	for _, p := range doc.Parts {
		for _, l := range p.Lists {
			changes = append(changes, l.Notes...)
		}
		for _, g := range keep(p.Grids, func(g grid) bool { return !g.Folded }) {
			g.Title = words.Join(" ", append([]string{"These measures of " + strings.TrimPrefix(p.Title, allMeasures) + " decide."}, p.Settings...)...)
			for _, piece := range g.terminal(true) {
				tables.add(piece...)
			}
			legend = append(legend, g.Legend...)
		}
	}
	legend = words.Distinct(legend)
	tables.add(terminalDetails(gutter, legend, widestName(legend))...)

	text := func() string {
		var head, tail blocks
		head.add(wrap(doc.Opening[0].Text, pageWidth)...)
		tail.add(terminalNotes(changes, false)...)
		tail.add(append(terminalNotes(doc.Notes, false), verbatim(more)...)...)
		return strings.Join(slices.Concat(head, tables, tail), "\n")
	}
	if rowsOf(text()) > screenRows {
		tables = nil
	}
	// The changes come worst first, so the last lose their details first.
	for i := len(changes) - 1; i >= 0; i-- {
		if changes[i].Details != nil && (i >= screenRows || rowsOf(text()) > screenRows) {
			changes[i].Details = nil
		}
	}
	_, err := io.WriteString(w, text())
	return err
}
