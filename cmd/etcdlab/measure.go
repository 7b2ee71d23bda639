package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/spf13/cobra"

	"github.com/etcdlab/etcdlab/internal/bench/option"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/report/render"
)

const (
	maxTrials = 1000
	maxSeed   = 1<<53 - 1 // the largest that every JSON reader keeps exact
)

// measurement is the flags, and the steps, that all measuring commands share.
type measurement struct {
	trials  int
	seed    int
	out     string
	printer printer
	target  lab.Config
	meeting meeting
	// logged is the last trouble that the progress has told of.
	logged string
}

func (m *measurement) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(option.Between(1, maxTrials).One(&m.trials), "trials", "run each case this many times")
	flags.Var(option.Between(0, maxSeed).One(&m.seed), "seed", "time the faults by this seed (default random)")
	flags.Func("out", "save the results to this `file`, after every trial", func(path string) error {
		m.out = path
		return report.CheckWritable(path)
	})
	m.printer.addFlags(cmd, render.Formats()...)
	targetFlags(cmd, &m.target)
}

// run plans a study, performs it, and prints and saves its results.
func (m *measurement) run(cmd *cobra.Command, plan func(context.Context, runner.Setup) (runner.Study, error)) error {
	m.target.Workers = m.meeting.size
	var l *lab.Lab
	open := sync.OnceValues(func() (_ *lab.Lab, err error) {
		l, err = openLab(cmd, m.target)
		return l, err
	})
	file, err := m.perform(cmd, plan, open)
	var closeErr error
	if l != nil {
		closeErr = l.Close()
	}
	if _, ok := errors.AsType[runner.MeasureError](err); ok {
		return cannotMeasure(err)
	} else if err != nil {
		return err
	}
	if len(file.Results) > 0 {
		saveErr := m.save(file)
		savedAt := words.When(saveErr == nil, m.out)
		if errors.Is(saveErr, report.ErrKept) {
			fmt.Fprintln(cmd.ErrOrStderr(), "etcdlab:", saveErr)
			saveErr = nil
		}
		if err := errors.Join(saveErr, m.printer.file(cmd.OutOrStdout(), file, savedAt), closeErr); err != nil {
			return cannotMeasure(err)
		}
		if m.printer.format == render.Table && isTerminal(cmd.OutOrStdout()) {
			return exitFor(file.Outcome(), "") // The reader has just seen what is wrong.
		}
	}
	message := trouble(file)
	return exitFor(file.Outcome(), words.When(message != m.logged, message))
}

func (m *measurement) perform(cmd *cobra.Command, plan func(context.Context, runner.Setup) (runner.Study, error),
	open func() (*lab.Lab, error),
) (report.File, error) {
	if err := m.meeting.check(m.target); err != nil {
		return report.File{}, err
	}
	study, err := plan(cmd.Context(), runner.Setup{Trials: m.trials, Workers: m.meeting.size, Target: m.target, Lab: open})
	if err == nil {
		err = study.Check(m.target)
	}
	if err != nil {
		return report.File{}, err
	}
	warnOfIdlePeerDelay(cmd, m.target, study.HasPeers(m.target))
	l, err := open()
	if err != nil {
		return report.File{}, err
	}
	if len(m.target.Endpoints) > 0 {
		announce(cmd.ErrOrStderr(), l, study)
	}
	if m.meeting.size > 0 {
		var leave func()
		if study.Group, leave, err = m.meeting.join(cmd, m.target, study); err != nil {
			return report.File{}, err
		}
		defer leave()
	}
	// The seed is drawn only now, since workers compare their flags. They all take the first one's.
	if !cmd.Flags().Changed("seed") {
		m.seed = rand.IntN(1_000_000)
	}
	progress := newProgress(cmd.ErrOrStderr(), m.save)
	defer func() { m.logged = progress.finish() }()
	return runner.Run(cmd.Context(), l, study, int64(m.seed), progress)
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
		if result.Outcome() == file.Outcome() && file.Outcome() != report.AsExpected {
			return progressLine(result)
		}
	}
	return "not every claim was reproduced"
}
