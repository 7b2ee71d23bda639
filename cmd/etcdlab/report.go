package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/etcdlab/etcdlab/report"
)

func reportCommand() *cobra.Command {
	var format report.Format
	cmd := &cobra.Command{
		Use:     "report FILE",
		Short:   "Redraw a run that was saved with --out",
		Example: "  etcdlab report run.json --format markdown",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := report.Load(args[0])
			if err != nil {
				return err
			}
			return format.Write(cmd.OutOrStdout(), file)
		},
	}
	formatFlag(cmd, &format)
	return cmd
}

func formatFlag(cmd *cobra.Command, format *report.Format) {
	*format = report.FormatTable
	cmd.Flags().Var(format, "format", "what to print: "+strings.Join(report.Formats(), ", "))
}
