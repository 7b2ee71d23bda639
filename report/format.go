package report

import (
	"fmt"
	"io"
)

// Format is a way to write a result file out.
type Format string

// The formats.
const (
	FormatTable     Format = "table"
	FormatMarkdown  Format = "markdown"
	FormatJSON      Format = "json"
	FormatBenchstat Format = "benchstat"
	FormatHTML      Format = "html"
)

// Formats lists the formats.
func Formats() []Format {
	return []Format{FormatTable, FormatMarkdown, FormatJSON, FormatBenchstat, FormatHTML}
}

// Write draws the file. The zero Format is FormatTable.
func (f Format) Write(w io.Writer, file File) error {
	if f == FormatBenchstat {
		_, err := io.WriteString(w, file.benchstat())
		return err
	}
	return f.write(w, file)
}

// WriteComparison draws a comparison, in any format but FormatBenchstat.
func (f Format) WriteComparison(w io.Writer, c Comparison) error { return f.write(w, c) }

type drawable interface {
	document() document
	json() (string, error)
}

func (f Format) write(w io.Writer, subject drawable) error {
	var text string
	var err error
	switch f {
	case FormatTable, "":
		text = subject.document().terminal()
	case FormatMarkdown:
		text = subject.document().markdown()
	case FormatHTML:
		text, err = subject.document().html()
	case FormatJSON:
		text, err = subject.json()
	default:
		err = fmt.Errorf("cannot write this as %s", f)
	}
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, text)
	return err
}
