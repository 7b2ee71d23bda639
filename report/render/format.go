// Package render draws results and comparisons as text, Markdown or HTML. It knows no scenario by
// name: a result file carries its own layout.
package render

import (
	"fmt"
	"io"

	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/report/compare"
)

// Format is a way to write a result file out.
type Format string

// The formats.
const (
	Table     Format = "table"
	Markdown  Format = "markdown"
	JSON      Format = "json"
	Benchstat Format = "benchstat"
	HTML      Format = "html"
)

// Formats lists the formats.
func Formats() []Format {
	return []Format{Table, Markdown, JSON, Benchstat, HTML}
}

// Write draws all of a result file; [WriteSummary] is shorter. The zero Format is Table.
func (f Format) Write(w io.Writer, file report.File) error {
	var text string
	var err error
	switch f {
	case Benchstat:
		text = benchstat(file)
	case JSON:
		text, err = file.JSON()
	default:
		text, err = f.set(fileDocument(file))
	}
	if err == nil {
		_, err = io.WriteString(w, text)
	}
	return err
}

// WriteComparison draws a comparison, in any format but Benchstat.
func (f Format) WriteComparison(w io.Writer, c compare.Comparison) error {
	var text string
	var err error
	if f == JSON {
		text, err = comparisonJSON(c)
	} else {
		text, err = f.set(comparisonDocument(c))
	}
	if err == nil {
		_, err = io.WriteString(w, text)
	}
	return err
}

func (f Format) set(d document) (string, error) {
	switch f {
	case Table, "":
		return d.terminal(), nil
	case Markdown:
		return d.markdown(), nil
	case HTML:
		return d.html()
	default:
		return "", fmt.Errorf("cannot write this as %s", f)
	}
}
