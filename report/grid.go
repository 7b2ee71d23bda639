package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// keyed starts a grid with a column for each varying parameter.
func (c cases) keyed(title string) grid {
	g := grid{Title: title, Keys: len(c.varying)}
	for _, name := range c.varying {
		g.Columns = append(g.Columns, gridColumn{Heading: name})
	}
	return g
}

func (c cases) keys(result Result) []cell {
	var cells []cell
	for _, name := range c.varying {
		cells = append(cells, cell{Text: cmp.Or(result.Params[name], noFigure)})
	}
	return cells
}

func (c cases) grid(table Table) grid {
	g := c.keyed(table.Title)
	// A lone case has no key, yet a published row under it needs a place for its source.
	unkeyed := g.Keys == 0 && slices.ContainsFunc(c.results, func(r Result) bool { return len(table.sources(r)) > 0 })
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
			cells = append(cells, column.cell(result))
		}
		g.Rows = append(g.Rows, row{Cells: cells})
		for _, source := range table.sources(result) {
			g.Rows = append(g.Rows, table.quote(result, source, g.Keys))
		}
	}
	return g
}

// transposed has a column for each case, and a row for each of the table's columns.
func (c cases) transposed(table Table) grid {
	g := grid{Title: table.Title, Keys: 1, Columns: []gridColumn{{}}}
	for _, column := range table.Columns {
		g.Rows = append(g.Rows, row{Cells: []cell{{Text: column.Heading}}})
	}
	filled := func(c cell) bool { return c.Text != noFigure }
	for _, result := range c.results {
		var cells []cell
		for _, column := range table.Columns {
			cell := column.cell(result)
			cell.Text = strings.TrimSuffix(cell.Text, " (expected)") // room is short, and capitals still tell
			cells = append(cells, cell)
		}
		if !slices.ContainsFunc(cells, filled) {
			continue
		}
		var heading []string
		for _, key := range c.keys(result) {
			heading = append(heading, key.Text)
		}
		g.Columns = append(g.Columns, gridColumn{Heading: strings.Join(heading, " ")})
		for i, cell := range cells {
			g.Rows[i].Cells = append(g.Rows[i].Cells, cell)
		}
	}
	g.Rows = slices.DeleteFunc(g.Rows, func(r row) bool { return !slices.ContainsFunc(r.Cells[1:], filled) })
	return g
}

// sources lists who has published a figure for this row.
func (t Table) sources(result Result) []string {
	var sources []string
	for _, column := range t.Columns {
		if published := result.Metrics[column.Metric].Published; published != nil {
			sources = append(sources, published.Source)
		}
	}
	return distinct(sources)
}

func (t Table) quote(result Result, source string, keys int) row {
	cells := make([]cell, keys, keys+len(t.Columns))
	cells[0].Text = cmp.Or(source, "published")
	for _, column := range t.Columns {
		text := noFigure
		if metric := result.Metrics[column.Metric]; metric.Published != nil && metric.Published.Source == source {
			text = column.Stat.format(metric.Unit, metric.Published.Samples)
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

func (c Column) cell(result Result) cell {
	if metric, ok := result.Metrics[c.Metric]; ok {
		return cell{Text: c.Stat.format(metric.Unit, metric.Samples)}
	}
	if check, ok := result.Checks[c.Check]; ok {
		return check.cell()
	}
	return cell{Text: cmp.Or(tally(result.Facts[c.Fact]), noFigure)}
}

func (s Stat) format(unit Unit, samples []float64) string {
	if s == Trials {
		unit = Count
	}
	return unit.Format(s.Of(samples))
}

// cell keeps capitals for a violation that nobody expected.
func (c Check) cell() cell {
	outcome := c.Outcome()
	switch {
	case outcome == Finding:
		return cell{"VIOLATED", bad}
	case c.Observed == Violated && c.Expected == Either:
		return cell{"violated (tolerated)", doubtful}
	case c.Observed == Violated:
		return cell{"violated (expected)", doubtful}
	case c.Observed != Held:
		return cell{"unknown", doubtful}
	case outcome == Inconclusive:
		return cell{"held (unexpected)", doubtful}
	default:
		return cell{"held", good}
	}
}

// tally counts distinct values, commonest first: "c0→c1 ×19, c0→c2 ×1".
func tally(values []string) string {
	kinds := distinct(values)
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
