package main

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/spf13/cobra"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/option"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/scenarios"
)

const (
	maxTrials = 1000
	maxSeed   = 1<<53 - 1 // the largest that every JSON reader keeps exact
)

// measurement is the flags, and the steps, that all measuring commands share.
type measurement struct {
	trials int
	seed   int
	out    string
	format report.Format
	target lab.Config
}

func (m *measurement) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(option.Between(1, maxTrials).One(&m.trials), "trials", "how often each case runs")
	flags.Var(option.Between(0, maxSeed).One(&m.seed), "seed", "decides when faults strike (default random)")
	flags.Func("out", "save the results to this `file`, after every case", func(path string) error {
		m.out = path
		return report.CheckWritable(path)
	})
	formatFlag(cmd, &m.format, report.Formats()...)
	targetFlags(cmd, &m.target)
}

func (m *measurement) run(cmd *cobra.Command, study scenarios.Study) error {
	if err := study.Check(m.target); err != nil {
		return err
	}
	if !cmd.Flags().Changed("seed") {
		m.seed = rand.IntN(1_000_000)
	}
	l, err := openLab(cmd, m.target)
	if err != nil {
		return err
	}
	if len(m.target.Endpoints) > 0 {
		announce(cmd.ErrOrStderr(), l, study)
	}
	progress := newProgress(cmd.ErrOrStderr(), m.save)
	file, err := scenarios.Run(cmd.Context(), l, study, int64(m.seed), progress)
	progress.finish()
	closeErr := l.Close()
	if _, usage := errors.AsType[scenarios.UsageError](err); usage {
		return err
	} else if err != nil {
		return cannotMeasure(err)
	}
	// A run that measured nothing must not replace the file of one that did.
	if len(file.Results) > 0 {
		if err := errors.Join(m.save(file), m.format.Write(cmd.OutOrStdout(), file), closeErr); err != nil {
			return cannotMeasure(err)
		}
	}
	return exitFor(file.Outcome(), trouble(file))
}

func (m *measurement) save(file report.File) error {
	if m.out == "" {
		return nil
	}
	return report.Save(m.out, file)
}

// trouble names the first thing that kept a run from being as expected.
func trouble(file report.File) string {
	if file.Stopped != "" {
		return file.Stopped
	}
	for _, result := range file.Results {
		if result.Outcome() == file.Outcome() {
			return fmt.Sprintf("%s %s: %s", result.Scenario, result.Params, status(result))
		}
	}
	return "not every claim was reproduced"
}
