package chart

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Series is a named line, with its points in order of X.
type Series struct {
	Name   string
	Points []Point
}

// Point is a place on a line.
type Point struct{ X, Y float64 }

// Lines draws measured points joined by lines. There must be at least one point.
func Lines(series []Series, xName string, xFormat, yFormat Format) Picture {
	xs := coordinates(series, func(p Point) float64 { return p.X })
	x := axis{low: xs[0], high: xs[len(xs)-1], logarithmic: spread(xs, 20)}
	for _, value := range xs {
		x.ticks = append(x.ticks, xFormat.tick(value))
	}
	return plot(series, x, xName, yFormat, func(s Series, p Point) string {
		return fmt.Sprintf("%s, %s %s: %s", s.Name, xName, xFormat(p.X), yFormat(p.Y))
	})
}

// Percentiles draws distributions with their tails stretched. A point's X is its number of nines:
// 0 for the least value, 1 for the 90th percentile, 2 for the 99th. There must be at least one point.
func Percentiles(series []Series, format Format) Picture {
	xs := coordinates(series, func(p Point) float64 { return p.X })
	x := axis{high: max(1, xs[len(xs)-1]), ticks: []tick{{math.Log10(2), "p50"}}}
	for nines := 1.0; nines <= x.high; nines++ {
		x.ticks = append(x.ticks, tick{nines, "p" + strconv.FormatFloat(100-math.Pow(10, 2-nines), 'f', max(0, int(nines)-2), 64)})
	}
	return plot(series, x, "percentile", format, nil)
}

// coordinates lists the distinct values of one coordinate, in order.
func coordinates(series []Series, pick func(Point) float64) []float64 {
	var values []float64
	for _, s := range series {
		for _, p := range s.Points {
			values = append(values, pick(p))
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// plot marks each point with a dot if there is a tip for it.
func plot(series []Series, xAxis axis, xName string, yFormat Format, tip func(Series, Point) string) Picture {
	const height, colours, dashes = 220, 6, 3
	var p Picture
	var keys []key
	for i, s := range series {
		keys = append(keys, key{s.Name, fmt.Sprintf("line c%d d%d", i%colours, i/colours%dashes), lineSwatch})
	}
	p.legend(keys)

	ys := coordinates(series, func(p Point) float64 { return p.Y })
	y := linear(ys, yFormat)
	// A tail decides the scale of a distribution; its least value is often next to nothing.
	var peaks []float64
	for _, s := range series {
		peaks = append(peaks, slices.Max(coordinates([]Series{s}, func(p Point) float64 { return p.Y })))
	}
	if spread(peaks, 30) && spread(ys, 30) {
		y, xName = logarithmic(ys, yFormat), xName+" (values on a log scale)"
	}
	bottom := p.Height + lineHeight + height
	place := func(value float64) float64 { return math.Round(10*(bottom-y.share(value)*height)) / 10 }
	for _, t := range y.ticks {
		p.Grid = append(p.Grid, rule{X1: percent(0), X2: percent(1), Y1: place(t.value), Y2: place(t.value), Class: "grid"})
		p.Labels = append(p.Labels, label{percent(0), place(t.value) - 4, t.text, "soft halo"})
	}

	x := across{xAxis, 0.13, 0.98}
	x.grid(&p, bottom, bottom+4)
	for i, s := range series {
		var points []string
		for _, point := range s.Points {
			points = append(points, fmt.Sprintf("%.1f,%.1f", 1000*x.at(point.X), place(point.Y)))
			if tip != nil {
				p.Dots = append(p.Dots, dot{percent(x.at(point.X)), place(point.Y), 3.5, fmt.Sprint("point c", i%colours), tip(s, point)})
			}
		}
		p.Curves = append(p.Curves, curve{strings.Join(points, " "), keys[i].class, s.Name})
	}
	p.Height = bottom + 2
	x.label(&p)
	p.Labels = append(p.Labels, label{percent((x.left + x.right) / 2), p.Height + 12, shorten(xName, narrowest-40), "soft middle"})
	p.Height += lineHeight + 2
	return p
}
