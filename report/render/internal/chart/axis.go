package chart

import (
	"math"
	"regexp"
	"slices"
)

// Format writes a value with its unit.
type Format func(float64) string

var idleZeros = regexp.MustCompile(`\.0+\b|(\.\d*[1-9])0+\b`)

// tick writes a round value without its idle zeros: "2 s" for "2.00 s".
func (f Format) tick(value float64) tick {
	if value == 0 {
		return tick{0, "0"}
	}
	return tick{value, idleZeros.ReplaceAllString(f(value), "$1")}
}

// axis maps values to shares of a length.
type axis struct {
	low, high   float64
	logarithmic bool
	ticks       []tick
}

type tick struct {
	value float64
	text  string
}

// share is 0 at the low end and 1 at the high end.
func (a axis) share(value float64) float64 {
	switch {
	case a.high <= a.low:
		return 0.5
	case a.logarithmic:
		return (math.Log(value) - math.Log(a.low)) / (math.Log(a.high) - math.Log(a.low))
	default:
		return (value - a.low) / (a.high - a.low)
	}
}

// linear includes zero, and has ticks at round values.
func linear(values []float64, format Format) axis {
	const steps, smallest = 6, 1e-9
	values = append(slices.Clone(values), 0)
	a := axis{low: slices.Min(values), high: slices.Max(values)}
	if a.high-a.low < smallest {
		a.high = a.low + 1
	}
	rough := (a.high - a.low) / steps
	step := math.Pow(10, math.Floor(math.Log10(rough)))
	for _, factor := range []float64{1, 2, 5, 10} {
		if step*factor >= rough {
			step *= factor
			break
		}
	}
	for i := math.Ceil(a.low / step); i*step <= a.high; i++ {
		a.ticks = append(a.ticks, format.tick(i*step))
	}
	return a
}

// spread says that a linear axis would crush the small values against zero.
func spread(values []float64, ratio float64) bool {
	return slices.Min(values) > 1e-9 && slices.Max(values) >= ratio*slices.Min(values)
}

// logarithmic runs from one power of ten to another.
func logarithmic(values []float64, format Format) axis {
	first, last := math.Floor(math.Log10(slices.Min(values))), math.Ceil(math.Log10(slices.Max(values)))
	a := axis{low: math.Pow(10, first), high: math.Pow(10, last), logarithmic: true}
	for power := first; power <= last; power += math.Ceil((last - first) / 8) {
		a.ticks = append(a.ticks, format.tick(math.Pow(10, power)))
	}
	return a
}

// across is the x axis as it lies on the picture, between two shares of its width.
type across struct {
	axis
	left, right float64
}

func (a across) at(value float64) float64 { return a.left + a.share(value)*(a.right-a.left) }

// label writes the ticks under the picture so far, leaving out any that would touch the one before.
func (a across) label(p *Picture) {
	const gap, overhang = 6, 14
	taken := math.Inf(-1)
	for _, t := range a.ticks {
		x, width := a.at(t.value)*narrowest, textWidth(t.text)
		start, class := x-width/2, "soft middle"
		if start < -overhang {
			start, class = x, "soft"
		} else if x+width/2 > narrowest+overhang {
			start, class = x-width, "soft end"
		}
		if start >= taken+gap {
			p.Labels = append(p.Labels, label{percent(a.at(t.value)), p.Height + lineHeight, t.text, class})
			taken = start + width
		}
	}
	p.Height += lineHeight + 4
}

// band shades a row of the picture.
func (a across) band(p *Picture, top, bottom float64) {
	p.Bands = append(p.Bands, box{X: percent(0), Width: percent(1), Y: top, Height: bottom - top, Class: "band"})
	a.grid(p, top, bottom)
}

// grid draws an upright line at each tick.
func (a across) grid(p *Picture, top, bottom float64) {
	for _, t := range a.ticks {
		x := percent(a.at(t.value))
		p.Grid = append(p.Grid, rule{X1: x, X2: x, Y1: top, Y2: bottom, Class: "grid"})
	}
}
