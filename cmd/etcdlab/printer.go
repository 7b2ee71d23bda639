package main

import (
	"io"
	"os"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/etcdlab/etcdlab/internal/bench/option"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/report/compare"
	"github.com/etcdlab/etcdlab/report/render"
)

// printer is the flags that choose how results are printed.
type printer struct {
	format  render.Format
	verbose bool
}

func (p *printer) addFlags(cmd *cobra.Command, valid ...render.Format) {
	p.format = render.Table
	kind := option.OneOf(valid...)
	cmd.Flags().Var(kind.One(&p.format), "format", "print in this format: "+strings.Join(kind.Choices(), ", "))
	cmd.Flags().BoolVar(&p.verbose, "verbose", false, "print all that the short text leaves out, as the other formats always do")
}

func (p *printer) short() bool { return p.format == render.Table && !p.verbose }

// file prints a run. savedAt is where it can be read again, or empty.
func (p *printer) file(w io.Writer, file report.File, savedAt string) error {
	if !p.short() {
		return p.format.Write(w, file)
	}
	more := "This run was not saved. To see everything, run it again with --verbose."
	if info, err := os.Stat(savedAt); err == nil && info.Mode().IsRegular() && savedAt != os.Stdin.Name() {
		more = "To see everything, run: " + shellescape.QuoteCommand([]string{"etcdlab", "report", savedAt, "--verbose"})
	} else if savedAt != "" { // A pipe cannot be read twice.
		more = addVerbose
	}
	return render.WriteSummary(w, file, more)
}

const addVerbose = "To see everything, run the same command with --verbose."

func (p *printer) comparison(w io.Writer, c compare.Comparison) error {
	if !p.short() {
		return p.format.WriteComparison(w, c)
	}
	return render.WriteComparisonSummary(w, c, addVerbose)
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
