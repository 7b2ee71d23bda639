package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

// keyed starts a grid with a column for each varying parameter.
func (c cases) keyed(title string) grid {
	g := grid{Title: title, Keys: len(c.varying)}
	for _, name := range c.varying {
		g.Columns = append(g.Columns, gridColumn{Heading: name})
	}
	return g
}

func (c cases) keys(result report.Result) []cell {
	var cells []cell
	for _, name := range c.varying {
		cells = append(cells, cell{Text: cmp.Or(result.Params[name], report.NoFigure)})
	}
	return cells
}

func (c cases) grid(table report.Table) grid {
	g := c.keyed(table.Title)
	// A lone case has no key, yet a published row under it needs a place for its source.
	unkeyed := g.Keys == 0 && slices.ContainsFunc(c.results, func(r report.Result) bool { return len(sources(table, r)) > 0 })
	if unkeyed {
		g.Keys, g.Columns = 1, []gridColumn{{}}
	}
	for _, column := range table.Columns {
		g.Columns = append(g.Columns, gridColumn{Heading: column.Heading, Numeric: column.Metric != ""})
	}
	for _, result := range c.results {
		cells := c.keys(result)
		if unkeyed {
			cells = []cell{{Text: "measured"}}
		}
		for _, column := range table.Columns {
			cells = append(cells, cellOf(column, result))
		}
		g.Rows = append(g.Rows, row{Cells: cells})
		for _, source := range sources(table, result) {
			g.Rows = append(g.Rows, quote(table, result, source, g.Keys))
		}
	}
	g.Legend = append(g.verdicts(), explained(table.Columns)...)
	return g
}

// sources lists who has published a figure for this row.
func sources(t report.Table, result report.Result) []string {
	var sources []string
	for _, column := range t.Columns {
		if published := result.Metrics[column.Metric].Published; published != nil {
			sources = append(sources, published.Source)
		}
	}
	return words.Distinct(sources)
}

func quote(t report.Table, result report.Result, source string, keys int) row {
	cells := make([]cell, keys, keys+len(t.Columns))
	cells[0].Text = cmp.Or(source, "published")
	for _, column := range t.Columns {
		text := report.NoFigure
		if metric := result.Metrics[column.Metric]; metric.Published != nil && metric.Published.Source == source {
			text = formatStat(column.Stat, metric.Unit, metric.Published.Samples)
		}
		cells = append(cells, cell{Text: text})
	}
	return row{Cells: cells, Quoted: true}
}

func (c cases) captions() grid {
	g := c.keyed("")
	g.Columns = append(g.Columns, gridColumn{Heading: "what happened"})
	for _, result := range c.results {
		for _, timeline := range result.Timelines {
			if timeline.Caption != "" && timeline.Check == "" {
				g.Rows = append(g.Rows, row{Cells: append(c.keys(result), cell{Text: timeline.Caption})})
			}
		}
	}
	return g
}

func fills(result report.Result, column report.Column) bool {
	return cellOf(column, result).Text != report.NoFigure
}

// filledColumns leaves out those for which no case has anything.
func (c cases) filledColumns(columns []report.Column) []report.Column {
	return keep(columns, func(column report.Column) bool {
		return slices.ContainsFunc(c.results, func(result report.Result) bool { return fills(result, column) })
	})
}

func cellOf(c report.Column, result report.Result) cell {
	if metric, ok := result.Metrics[c.Metric]; ok {
		return cell{Text: formatStat(c.Stat, metric.Unit, metric.Samples)}
	}
	if check, ok := result.Checks[c.Check]; ok {
		return checkCell(check)
	}
	if _, ok := result.LeftOut[c.Check]; ok {
		return leftOut
	}
	return cell{Text: cmp.Or(countValues(result.Facts[c.Fact]), report.NoFigure)}
}

func formatStat(s report.Stat, unit report.Unit, samples []float64) string {
	if s == report.Trials {
		unit = report.Count
	}
	return unit.Format(s.Of(samples))
}

// countValues counts distinct values, commonest first: "c0→c1 ×19, c0→c2 ×1".
func countValues(values []string) string {
	kinds := words.Distinct(values)
	if len(kinds) == 1 {
		return kinds[0]
	}
	counts := map[string]int{}
	for _, value := range values {
		counts[value]++
	}
	slices.SortStableFunc(kinds, func(a, b string) int { return counts[b] - counts[a] })
	for i, kind := range kinds {
		kinds[i] = fmt.Sprintf("%s ×%d", kind, counts[kind])
	}
	return strings.Join(kinds, ", ")
}
