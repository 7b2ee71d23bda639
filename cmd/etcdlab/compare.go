package main

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/etcdlab/etcdlab/report/compare"
	"github.com/etcdlab/etcdlab/report/render"
)

func compareCommand() *cobra.Command {
	threshold := percentage(10)
	var out printer
	var portable bool
	cmd := &cobra.Command{
		Use:   "compare OLD NEW",
		Short: "Look for regressions between two saved runs",
		Long: "Look for regressions between two saved runs. OLD and NEW are each a file written by --out,\n" +
			"or a folder of them, measured with --trials 6 or more. Checks, rates, request counts, and the\n" +
			"median and p99 of waits and latencies decide.\n\n" +
			"It exits 0 if nothing regressed, 1 if something did, and 3 if the runs cannot tell, as when they\n" +
			"are from different machines and --portable is not given.",
		Example: "  etcdlab compare before.json after.json\n" +
			"  etcdlab compare base/ head/ --threshold 20% --format markdown",
		Args: arguments(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			before, err := compare.LoadRun(args[0])
			if err != nil {
				return err
			}
			after, err := compare.LoadRun(args[1])
			if err != nil {
				return err
			}
			comparison := compare.Runs(before, after, compare.Gate{Threshold: float64(threshold) / 100, Portable: portable})
			if err := out.comparison(cmd.OutOrStdout(), comparison); err != nil {
				return err
			}
			return exitFor(comparison.Outcome(), "")
		},
	}
	cmd.Flags().Var(&threshold, "threshold", "let a figure get this much worse; a p99 gets at least 50%")
	cmd.Flags().BoolVar(&portable, "portable", false, "leave speeds out, and judge only what carries across machines")
	out.addFlags(cmd, render.Table, render.Markdown, render.JSON, render.HTML) // benchstat holds one run
	return cmd
}

// percentage insists on its sign, since a bare 0.5 may mean a half or half a percent.
type percentage float64

func (p *percentage) Set(text string) error {
	digits, signed := strings.CutSuffix(text, "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if !signed || err != nil || value < 0 || math.IsNaN(value) || math.IsInf(value, 0) {
		return errors.New("give a percentage with its sign, such as 10%")
	}
	*p = percentage(value)
	return nil
}

func (p percentage) String() string { return strconv.FormatFloat(float64(p), 'f', -1, 64) + "%" }
func (percentage) Type() string     { return "percentage" }
