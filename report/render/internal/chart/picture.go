// Package chart draws a few kinds of chart as SVG. Places along the x axis are percentages and all
// else is in pixels, so a chart stretches to any width while its text keeps its size. Text is laid
// out for the narrowest phone, and can then collide at no width.
package chart

import (
	"embed"
	"fmt"
	"html/template"
	"strings"

	"github.com/clipperhouse/displaywidth"
)

const (
	narrowest   = 310.0 // pixels
	letterWidth = 6.4   // a little above the average, at the charts' font size
	lineHeight  = 16.0
)

// Picture is a finished chart. Its shapes are drawn in the order of these fields.
type Picture struct {
	Height float64
	Bands  []box
	Grid   []rule
	Boxes  []box
	Rules  []rule
	Curves []curve
	Dots   []dot
	Labels []label
}

// length is a place or a width along the x axis.
type length string

func percent(share float64) length { return length(fmt.Sprintf("%.2f%%", 100*share)) }
func pixels(x float64) length      { return length(fmt.Sprintf("%.1f", x)) }

type box struct {
	X, Width   length
	Y, Height  float64
	Class, Tip string
}

type rule struct {
	X1, X2     length
	Y1, Y2     float64
	Class, Tip string
}

// curve has its points' x in thousandths of the width.
type curve struct {
	Points, Class, Tip string
}

type dot struct {
	X          length
	Y, Radius  float64
	Class, Tip string
}

type label struct {
	X           length
	Y           float64
	Text, Class string
}

//go:embed picture.svg.tmpl
var files embed.FS

//go:embed chart.css
var style string

var templates = template.Must(template.ParseFS(files, "picture.svg.tmpl"))

// Style is what a page needs, once, to show inline pictures.
func Style() template.CSS { return template.CSS(style) }

// Inline gives the picture as an element that fills the width of its page.
func (p Picture) Inline(title string) (template.HTML, error) {
	svg, err := p.execute("inline", title, "")
	return template.HTML(svg), err
}

// Standalone gives the picture as an SVG file, with its headings, style and background.
func (p Picture) Standalone(title, subtitle string) (string, error) {
	return p.execute("standalone", title, subtitle)
}

func (p Picture) execute(name, title, subtitle string) (string, error) {
	const margins = 84
	var out strings.Builder
	err := templates.ExecuteTemplate(&out, name, struct {
		Picture
		Title, Subtitle string
		Style           template.CSS
		FullHeight      float64
	}{p, title, subtitle, Style(), p.Height + margins})
	return out.String(), err
}

func textWidth(text string) float64 { return float64(displaywidth.String(text)) * letterWidth }

// shorten cuts text to a width in pixels.
func shorten(text string, width float64) string {
	return displaywidth.TruncateString(text, int(width/letterWidth), "…")
}

// key is an entry of a legend. Its swatch is a dot, a rule or a box.
type key struct {
	text, class string
	swatch      swatch
}

type swatch int

const (
	dotSwatch swatch = iota
	lineSwatch
	markSwatch
	boxSwatch
)

// legend flows the keys into lines at the bottom of the picture so far.
func (p *Picture) legend(keys []key) {
	const swatchWidth, gap = 19, 9
	x := 0.0
	for _, k := range keys {
		text := shorten(k.text, narrowest-swatchWidth)
		width := swatchWidth + textWidth(text)
		if x > 0 && x+width > narrowest {
			x, p.Height = 0, p.Height+lineHeight+2
		}
		y := p.Height + lineHeight/2
		switch k.swatch {
		case dotSwatch:
			p.Dots = append(p.Dots, dot{X: pixels(x + 9), Y: y, Radius: 4, Class: k.class})
		case lineSwatch:
			p.Rules = append(p.Rules, rule{X1: pixels(x + 1), X2: pixels(x + 15), Y1: y, Y2: y, Class: k.class})
		case markSwatch:
			p.Rules = append(p.Rules, rule{X1: pixels(x + 11), X2: pixels(x + 11), Y1: y - 6, Y2: y + 6, Class: k.class})
		case boxSwatch:
			p.Boxes = append(p.Boxes, box{X: pixels(x + 1), Width: pixels(14), Y: y - 5, Height: 10, Class: k.class})
		}
		p.Labels = append(p.Labels, label{X: pixels(x + swatchWidth), Y: y + 4, Text: text})
		x += width + gap
	}
	p.Height += lineHeight + 10
}
