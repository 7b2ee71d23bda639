package chart

import "slices"

// Strip is a row of trials.
type Strip struct {
	Name   string
	Values []float64
	Median float64
	// Marks are values to hold the trials against.
	Marks []float64
	// Quoted are somebody else's values.
	Quoted []float64
}

// Strips draws each value as a dot, on one axis for all rows. The names are for the legend.
func Strips(strips []Strip, format Format, markName, quotedName string) Picture {
	const bandHeight, rowGap = 20, 10
	var values []float64
	for _, s := range strips {
		values = append(values, slices.Concat(s.Values, s.Marks, s.Quoted)...)
	}
	x := across{linear(values, format), 0.02, 0.98}

	var p Picture
	keys := []key{{"trial", "trial c0", dotSwatch}, {"median", "median", markSwatch}}
	if slices.ContainsFunc(strips, func(s Strip) bool { return len(s.Marks) > 0 }) {
		keys = append(keys, key{markName, "mark c1", markSwatch})
	}
	if slices.ContainsFunc(strips, func(s Strip) bool { return len(s.Quoted) > 0 }) {
		keys = append(keys, key{quotedName, "quoted", dotSwatch})
	}
	p.legend(keys)

	for _, s := range strips {
		median := format(s.Median)
		p.Labels = append(p.Labels,
			label{X: percent(0), Y: p.Height + 11, Text: shorten(s.Name, narrowest-textWidth(median))},
			label{percent(1), p.Height + 11, median, "strong end"})
		top := p.Height + lineHeight
		middle, bottom := top+bandHeight/2, top+bandHeight
		x.band(&p, top, bottom)
		upright := func(value float64, class, name string) {
			at := percent(x.at(value))
			p.Rules = append(p.Rules, rule{at, at, top, bottom, class, name + " " + format(value)})
		}
		for _, mark := range s.Marks {
			upright(mark, "mark c1", markName)
		}
		upright(s.Median, "median", "median")
		// Neighbours take different heights, so that they do not hide each other.
		for i, value := range slices.Sorted(slices.Values(s.Values)) {
			y := middle + []float64{0, -4, 4}[i%3]
			p.Dots = append(p.Dots, dot{percent(x.at(value)), y, 3.5, "trial c0", format(value)})
		}
		for _, value := range s.Quoted {
			p.Dots = append(p.Dots, dot{percent(x.at(value)), middle, 4, "quoted", quotedName + " " + format(value)})
		}
		p.Height = bottom + rowGap
	}
	p.Height -= rowGap
	x.label(&p)
	return p
}
