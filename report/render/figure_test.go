package render

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/report/internal/reporttest"
	"github.com/etcdlab/etcdlab/report/render/internal/chart"
)

func picture(t *testing.T, wanted report.Chart, results ...report.Result) chart.Picture {
	figures := casesOf(report.Section{}, results).figures([]report.Chart{wanted})
	if len(figures) != 1 {
		t.Fatalf("%d figures", len(figures))
	}
	return figures[0].Picture
}

// tickAt finds a label of an axis. Those of the y axis stand 4 pixels above their line.
func tickAt(t *testing.T, p chart.Picture, text string) (x string, y float64) {
	for _, label := range p.Labels {
		if label.Text == text {
			return string(label.X), label.Y + 4
		}
	}
	t.Fatalf("no label %q in %v", text, p.Labels)
	return "", 0
}

func TestDotsLieAtTheirValues(t *testing.T) {
	p := picture(t, report.Chart{Kind: report.Dots, Of: "m", Against: "ttl"},
		report.Result{Params: report.Params{"ttl": "2s"}, Metrics: map[string]report.Metric{"m": reporttest.Metric(report.Seconds, 5, 1, 3)}})
	places := map[string]string{}
	for _, dot := range p.Dots {
		places[dot.Tip] = string(dot.X)
	}
	for _, rule := range p.Rules {
		places[rule.Tip] = string(rule.X1)
	}
	for tip, tick := range map[string]string{"1.00 s": "1 s", "5.00 s": "5 s", "median 3.00 s": "3 s", "ttl 2.00 s": "2 s"} {
		if x, _ := tickAt(t, p, tick); places[tip] != x {
			t.Errorf("%s lies at %q, and its tick at %s", tip, places[tip], x)
		}
	}
}

func TestLinesRunInOrderOnALogAxis(t *testing.T) {
	var results []report.Result
	for _, threads := range []float64{100, 1, 10} {
		results = append(results, report.Result{Params: report.Params{"threads": fmt.Sprint(threads)}, Metrics: map[string]report.Metric{"m": reporttest.Metric(report.PerSecond, threads)}})
	}
	p := picture(t, report.Chart{Kind: report.Lines, Of: "m", Against: "threads"}, results...)
	var x, y [3]float64
	_, err := fmt.Sscanf(p.Curves[0].Points, "%f,%f %f,%f %f,%f", &x[0], &y[0], &x[1], &y[1], &x[2], &y[2])
	must.Do(err)
	if _, top := tickAt(t, p, "100/s"); x[1] <= x[0] || math.Abs(x[2]-2*x[1]+x[0]) > 0.2 || math.Abs(y[2]-top) > 0.2 {
		t.Errorf("got %s, with 100/s at %v", p.Curves[0].Points, top)
	}
}

func TestPercentileCurveReachesTheLongestWait(t *testing.T) {
	waits := hdrhistogram.New(1, 3600e6, 3)
	must.Do(waits.RecordValues(1000, 299))
	must.Do(waits.RecordValue(1e6))
	distribution, err := report.NewDistribution(waits)
	must.Do(err)
	p := picture(t, report.Chart{Kind: report.Percentiles, Of: "d"}, report.Result{Distributions: map[string]report.Distribution{"d": distribution}})
	var end float64
	points := p.Curves[0].Points
	_, err = fmt.Sscan(points[strings.LastIndex(points, ",")+1:], &end)
	must.Do(err)
	if _, y := tickAt(t, p, "1 s"); math.Abs(end-y) > 1 {
		t.Errorf("the curve ends at %v, and 1 s is at %v", end, y)
	}
}
