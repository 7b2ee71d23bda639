package chart

import (
	"cmp"
	"slices"
)

// Lane is what one party did.
type Lane struct {
	Name   string
	Events []Event
}

// Event is a bar, or a dot if it takes no time.
type Event struct {
	Text string
	// Kind is a class in the style sheet, and a word in the legend: active, waiting, fault, refused or harm.
	Kind     string
	From, To float64
}

const barHeight = 18

// Lanes draws events along a time axis.
func Lanes(lanes []Lane, format Format) Picture {
	var times []float64
	var keys []key
	for _, lane := range lanes {
		for _, e := range lane.Events {
			times = append(times, e.From, e.To)
			if k := (key{e.Kind, e.Kind, boxSwatch}); !slices.Contains(keys, k) {
				keys = append(keys, k)
			}
		}
	}
	slices.SortFunc(keys, func(a, b key) int { return cmp.Compare(a.text, b.text) })
	x := across{linear(times, format), 0.02, 0.98}
	var p Picture
	p.legend(keys)
	for _, lane := range lanes {
		p.Labels = append(p.Labels, label{percent(0), p.Height + 11, shorten(lane.Name, narrowest), "strong"})
		p.Height += lineHeight
		p.lane(lane.Events, x, format)
	}
	x.label(&p)
	return p
}

// lane puts bars that overlap on tracks of their own, and dots on the first track.
func (p *Picture) lane(events []Event, x across, format Format) {
	const mostTracks = 4
	events = slices.Clone(events)
	slices.SortStableFunc(events, func(a, b Event) int { return cmp.Compare(a.From, b.From) })
	top := p.Height
	var tracks shelves
	var outside []Event
	for _, e := range events {
		from, to := x.at(e.From), x.at(e.To)
		if to <= from {
			p.Dots = append(p.Dots, dot{percent(from), top + 2 + barHeight/2, 5, "moment " + e.Kind, e.Text + ", at " + format(e.From)})
			outside = append(outside, e)
			continue
		}
		track, free := tracks.place(from, to, mostTracks)
		y := top + 2 + float64(track)*(barHeight+2)
		tip := e.Text + ", from " + format(e.From) + " to " + format(e.To)
		p.Boxes = append(p.Boxes, box{percent(from), percent(max(to-from, 0.005)), y, barHeight, e.Kind, tip})
		if middle := (from + to) / 2; free && textWidth(e.Text)+12 <= (to-from)*narrowest && (track > 0 || !covered(events, x, middle, e.Text)) {
			p.Labels = append(p.Labels, label{percent(middle), y + 13, e.Text, "middle on-" + e.Kind})
		} else {
			outside = append(outside, e)
		}
	}
	p.Height += 2 + float64(max(1, len(tracks)))*(barHeight+2)
	x.band(p, top, p.Height)
	p.annotate(outside, x)
}

// covered says that a dot would lie on text that is centred at middle.
func covered(events []Event, x across, middle float64, text string) bool {
	reach := (textWidth(text)/2 + 6) / narrowest
	first, _ := slices.BinarySearchFunc(events, middle-reach, func(e Event, at float64) int { return cmp.Compare(x.at(e.From), at) })
	for _, e := range events[first:] {
		if x.at(e.From) > middle+reach {
			break
		}
		if e.To <= e.From {
			return true
		}
	}
	return false
}

// annotate names events under their lane, each at the end of a thin line. An event that finds no
// room keeps only its tip.
func (p *Picture) annotate(events []Event, x across) {
	const mostLines, step = 4, 14
	var lines shelves
	for _, e := range events {
		at := x.at(e.From)
		text := shorten(e.Text, max(at, 1-at)*narrowest-8)
		width := (textWidth(text) + 8) / narrowest
		from, class := at, "after"
		if at+width > 1 {
			from, class = at-width, "before end"
		}
		if line, free := lines.place(from, from+width, mostLines); free {
			y := p.Height + float64(line+1)*step
			p.Rules = append(p.Rules, rule{X1: percent(at), X2: percent(at), Y1: p.Height, Y2: y + 1, Class: "leader"})
			p.Labels = append(p.Labels, label{percent(at), y, text, class + " halo of-" + e.Kind})
		}
	}
	p.Height += float64(len(lines))*step + 8
}

// shelves packs stretches into rows without overlap. Each entry is where its row is taken up to.
type shelves []float64

// place finds the first row with room. If none has any, it gives the last row and false.
func (s *shelves) place(from, to float64, most int) (row int, free bool) {
	row = slices.IndexFunc(*s, func(end float64) bool { return end <= from })
	if row < 0 {
		if len(*s) == most {
			return most - 1, false
		}
		row, *s = len(*s), append(*s, 0)
	}
	(*s)[row] = to
	return row, true
}
