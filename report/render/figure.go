package render

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/clipperhouse/displaywidth"

	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/report/render/internal/chart"
)

// mostCurves is how many lines a reader can tell apart: six colours in three dashes.
const mostCurves = 18

// figure is a picture with its words.
type figure struct {
	Title   string
	Caption string
	Picture chart.Picture
	// Events lists what a timeline shows, since a picture cannot part moments that lie close.
	Events grid
}

// SVG draws the first chart or timeline of a scenario as a file of its own.
func SVG(f report.File, scenario string) (string, error) {
	for _, section := range sectionsOf(f) {
		if section.Scenario != scenario {
			continue
		}
		c := casesOf(section, f.Results)
		if figures := c.figures(section.Charts); len(figures) > 0 {
			about := words.Join("; ", c.settings(), "etcd "+f.Env.Etcd)
			return figures[0].Picture.Standalone(words.OneLine(figures[0].Title), words.OneLine(about))
		}
	}
	return "", fmt.Errorf("the file has no chart of %q", scenario)
}

// figures leaves out any chart that has nothing to show.
func (c cases) figures(charts []report.Chart) []figure {
	var figures []figure
	for _, wanted := range charts {
		f := figure{Title: wanted.Title}
		switch wanted.Kind {
		case report.Percentiles:
			c.drawPercentiles(&f, wanted)
		case report.Dots:
			c.drawDots(&f, wanted)
		case report.Lines:
			c.drawLines(&f, wanted)
		}
		if f.Picture.Height > 0 {
			figures = append(figures, f)
		}
	}
	for _, result := range c.results {
		for _, timeline := range result.Timelines {
			if timeline.Check == "" && (len(timeline.Spans) > 0 || timeline.Caption != "") {
				figures = append(figures, timelineFigure(timeline, c.name(result)))
			}
		}
	}
	return figures
}

func (c cases) drawPercentiles(f *figure, wanted report.Chart) {
	const stepsPerNine, mostNines = 40, 9
	var series []chart.Series
	for _, result := range c.results {
		histogram, err := result.Distributions[wanted.Of].Histogram()
		if err != nil || histogram.TotalCount() == 0 {
			continue // Load refuses a damaged one, so this case has none.
		}
		// A curve ends just after the rank of its greatest value, at 1 - 1/2n.
		nines := min(math.Log10(2.5*float64(histogram.TotalCount())), mostNines)
		s := chart.Series{Name: c.brief(result, "")}
		for step := 0.0; step < nines*stepsPerNine+1; step++ {
			x := min(step/stepsPerNine, nines)
			micros := max(histogram.ValueAtPercentile(100-math.Pow(10, 2-x)), histogram.Min())
			s.Points = append(s.Points, chart.Point{X: x, Y: float64(micros) / 1e6})
		}
		if series = append(series, s); len(series) > mostCurves {
			break
		}
	}
	if len(series) > 0 {
		f.Picture = chart.Percentiles(f.legible(series), labeler(report.Seconds))
	}
}

func (c cases) drawDots(f *figure, wanted report.Chart) {
	var strips []chart.Strip
	var unit report.Unit
	var sources []string
	for _, result := range c.results {
		metric := result.Metrics[wanted.Of]
		if len(metric.Samples) == 0 {
			continue
		}
		unit = metric.Unit
		strip := chart.Strip{Name: c.brief(result, ""), Values: metric.Samples, Median: report.Median.Of(metric.Samples)}
		if mark, _, ok := quantity(result.Params[wanted.Against]); ok {
			strip.Marks = []float64{mark}
		}
		if metric.Published != nil {
			strip.Quoted, sources = metric.Published.Samples, append(sources, metric.Published.Source)
		}
		strips = append(strips, strip)
	}
	if len(strips) > 0 {
		f.Picture = chart.Strips(strips, labeler(unit), words.OneLine(wanted.Against), words.OneLine(strings.Join(words.Distinct(sources), ", ")))
	}
}

func (c cases) drawLines(f *figure, wanted report.Chart) {
	var series []chart.Series
	var xUnit, yUnit report.Unit
	index := map[string]int{}
	for _, result := range c.results {
		metric := result.Metrics[wanted.Of]
		x, unit, ok := quantity(result.Params[wanted.Against])
		if !ok || len(metric.Samples) == 0 {
			continue
		}
		xUnit, yUnit = unit, metric.Unit
		others := maps.Clone(result.Params)
		delete(others, wanted.Against)
		if _, ok := index[others.String()]; !ok {
			index[others.String()] = len(series)
			series = append(series, chart.Series{Name: c.brief(result, wanted.Against)})
		}
		s := &series[index[others.String()]]
		s.Points = append(s.Points, chart.Point{X: x, Y: report.Median.Of(metric.Samples)})
	}
	for _, s := range series {
		slices.SortStableFunc(s.Points, func(a, b chart.Point) int { return cmp.Compare(a.X, b.X) })
	}
	// With one point each there are no lines, and the table says it better.
	if slices.ContainsFunc(series, func(s chart.Series) bool { return len(s.Points) > 1 }) {
		f.Picture = chart.Lines(f.legible(series), words.OneLine(wanted.Against), labeler(xUnit), labeler(yUnit))
	}
}

func (f *figure) legible(series []chart.Series) []chart.Series {
	if len(series) > mostCurves {
		f.Caption = fmt.Sprintf("Only the first %d curves are drawn.", mostCurves)
		return series[:mostCurves]
	}
	return series
}

// brief names a case where room is short: "queue, ttl 2s". A word needs no parameter name.
func (c cases) brief(result report.Result, without string) string {
	var values []string
	for _, name := range c.varying {
		value := result.Params[name]
		if _, _, ok := quantity(value); ok {
			value = name + " " + value
		}
		if name != without {
			values = append(values, value)
		}
	}
	return words.OneLine(cmp.Or(words.Join(", ", values...), result.Scenario))
}

// quantity reads a parameter that is a number or a duration. The result file fixes how those are written.
func quantity(param string) (float64, report.Unit, bool) {
	if number, err := strconv.ParseFloat(param, 64); err == nil {
		return number, report.Count, math.Abs(number) <= math.MaxInt64
	}
	duration, err := time.ParseDuration(param)
	return duration.Seconds(), report.Seconds, err == nil
}

// labeler writes values for a chart, where a long unit has no room.
func labeler(unit report.Unit) func(float64) string {
	return func(value float64) string {
		return displaywidth.TruncateString(words.OneLine(unit.Format(value)), 14, "…")
	}
}
