package render

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/report/render/internal/chart"
)

func timelineFigure(t report.Timeline, caseName string) figure {
	f := figure{Title: cmp.Or(t.Title, caseName), Caption: t.Caption}
	if t.Title != "" && caseName != "" {
		f.Title += " (" + caseName + ")"
	}
	if len(t.Spans) == 0 {
		return f
	}
	var lanes []chart.Lane
	index := map[string]int{}
	for _, s := range t.Spans {
		if _, ok := index[s.Who]; !ok {
			index[s.Who] = len(lanes)
			lanes = append(lanes, chart.Lane{Name: words.OneLine(s.Who)})
		}
		lane := &lanes[index[s.Who]]
		lane.Events = append(lane.Events, chart.Event{Text: words.OneLine(s.What), Kind: drawnKind(s.Kind), From: s.From, To: s.To})
	}
	f.Picture, f.Events = chart.Lanes(lanes, labeler(report.Seconds)), events(t)
	return f
}

func events(t report.Timeline) grid {
	g := grid{Title: "Events in order", Folded: true, Columns: []gridColumn{{"from", true}, {"to", true}, {"who", false}, {"what", false}}}
	spans := slices.Clone(t.Spans)
	slices.SortStableFunc(spans, func(a, b report.Span) int { return cmp.Compare(a.From, b.From) })
	for _, s := range spans {
		from, to := fmt.Sprintf("%.3f s", s.From), ""
		if s.To > s.From {
			to = fmt.Sprintf("%.3f s", s.To)
		}
		what := cell{s.What, map[report.SpanKind]tone{report.SpanHarm: bad, report.SpanRefused: good}[s.Kind]}
		g.Rows = append(g.Rows, row{Cells: []cell{{Text: from}, {Text: to}, {Text: s.Who}, what}})
	}
	g.Legend = []detail{{Name: "from, to", Text: "Seconds since the timeline began. A single moment has no end."}}
	return g
}

func drawnKind(k report.SpanKind) string {
	switch k {
	case report.SpanActive, report.SpanFault, report.SpanRefused, report.SpanHarm:
		return string(k)
	default:
		return string(report.SpanWaiting)
	}
}
