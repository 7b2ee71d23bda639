package main

import (
	"github.com/spf13/cobra"

	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/report/render"
)

func reportCommand() *cobra.Command {
	var out printer
	cmd := &cobra.Command{
		Use:     "report FILE",
		Short:   "Redraw a run that was saved with --out",
		Example: "  etcdlab report run.json --verbose\n  etcdlab report run.json --format markdown",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := report.Load(args[0])
			if err != nil {
				return err
			}
			return out.file(cmd.OutOrStdout(), file, args[0])
		},
	}
	out.addFlags(cmd, render.Formats()...)
	return cmd
}
