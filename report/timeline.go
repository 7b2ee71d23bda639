package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/etcdlab/etcdlab/report/internal/chart"
)

func (t Timeline) figure(caseName string) figure {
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
			lanes = append(lanes, chart.Lane{Name: oneLine(s.Who)})
		}
		lane := &lanes[index[s.Who]]
		lane.Events = append(lane.Events, chart.Event{Text: oneLine(s.What), Kind: s.Kind.drawn(), From: s.From, To: s.To})
	}
	f.Picture, f.Events = chart.Lanes(lanes, Seconds.label), t.events()
	return f
}

// bareFigure is for a note, which has the words.
func (t Timeline) bareFigure() []figure {
	if len(t.Spans) == 0 {
		return nil
	}
	return []figure{t.figure("")}
}

func (t Timeline) events() grid {
	g := grid{Title: "Events in order", Minor: true, Columns: []gridColumn{{"from", true}, {"to", true}, {"who", false}, {"what", false}}}
	spans := slices.Clone(t.Spans)
	slices.SortStableFunc(spans, func(a, b Span) int { return cmp.Compare(a.From, b.From) })
	for _, s := range spans {
		from, to := fmt.Sprintf("%.3f s", s.From), ""
		if s.To > s.From {
			to = fmt.Sprintf("%.3f s", s.To)
		}
		what := cell{s.What, map[SpanKind]tone{SpanHarm: bad, SpanRefused: good}[s.Kind]}
		g.Rows = append(g.Rows, row{Cells: []cell{{Text: from}, {Text: to}, {Text: s.Who}, what}})
	}
	return g
}

func (k SpanKind) drawn() string {
	switch k {
	case SpanActive, SpanFault, SpanRefused, SpanHarm:
		return string(k)
	default:
		return string(SpanWaiting)
	}
}
