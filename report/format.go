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
	FormatTable    Format = "table"
	FormatMarkdown Format = "markdown"
	FormatJSON     Format = "json"
)

// Formats lists the names of the formats.
func Formats() []string {
	return []string{string(FormatTable), string(FormatMarkdown), string(FormatJSON)}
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
	var text string
	var err error
	switch f {
	case FormatTable, "":
		text = file.document().terminal()
	case FormatMarkdown:
		text = file.document().markdown()
	case FormatJSON:
		text, err = file.json()
	default:
		err = fmt.Errorf("unknown format %q", f)
	}
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, text)
	return err
}
