package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/etcdlab/etcdlab/internal/bench/option"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/report/render"
)

func reportCommand() *cobra.Command {
	var format render.Format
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
	formatFlag(cmd, &format, render.Formats()...)
	return cmd
}

func formatFlag(cmd *cobra.Command, format *render.Format, valid ...render.Format) {
	*format = render.Table
	kind := option.OneOf(valid...)
	cmd.Flags().Var(kind.One(format), "format", "what to print: "+strings.Join(kind.Choices(), ", "))
}
