package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// Format is a way to write a result file out. A pointer to one serves as a flag's value.
type Format string

// The formats.
const (
	FormatTable     Format = "table"
	FormatMarkdown  Format = "markdown"
	FormatJSON      Format = "json"
	FormatBenchstat Format = "benchstat"
	FormatHTML      Format = "html"
)

// Formats lists the names of the formats.
func Formats() []string {
	return []string{string(FormatTable), string(FormatMarkdown), string(FormatJSON), string(FormatBenchstat), string(FormatHTML)}
}

// Set chooses a format by name.
func (f *Format) Set(name string) error {
	if !slices.Contains(Formats(), name) {
		return fmt.Errorf("choose one of %s", strings.Join(Formats(), ", "))
	}
	*f = Format(name)
	return nil
}

func (f Format) String() string { return string(f) }

// Type names the flag's value in help.
func (Format) Type() string { return "format" }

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
