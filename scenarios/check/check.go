// Package check plans the traps, the search and the soak for the subjects that the user names.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/bench/option"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/scenarios/check/search"
	"github.com/etcdlab/etcdlab/scenarios/check/trap"
)

// Check asks whether locks and elections are safe: by scripted traps and a search of every step, or by a soak of random faults.
type Check struct {
	control   subject.Subject
	selection *subject.Selection
	// With no traps, all of them run.
	traps             []string
	ttl, soak, budget time.Duration
	replay            *search.Schedule
	baseline          *report.File
	reap              bool
	flags             *pflag.FlagSet
	// wrappers are commands, and tokenEnvs the variables that hold their tokens.
	wrappers, tokenEnvs []string
}

// wrapperNames are what results call the first and the second --wrap.
var wrapperNames = []string{"wrap", "wrap2"}

// New returns the check of a catalogue's subjects.
func New(catalogue subject.Catalogue) *Check {
	catalogue = slices.Clone(catalogue)
	all := catalogue.Defaults().Names()
	for _, name := range wrapperNames { // --subject may name them too.
		catalogue = append(catalogue, subject.Subject{Name: name})
	}
	return &Check{control: catalogue.Named("broken"), selection: subject.Select(catalogue, all...)}
}

// Flags binds the parameters.
func (c *Check) Flags(flags *pflag.FlagSet) {
	c.selection.Flags(flags, "subject", "run only these of "+strings.Join(subject.BuiltIn().Names(), ", ")+
		"; mutex, stock and endpoints are etcd's own lock, election and registry, and broken is a control")
	c.selection.ServiceFlags(flags, func() time.Duration { return c.ttl })
	flags.Lookup("subject").DefValue = "" // The help need not list them all again.
	flags.Var(option.OneOf(trap.Names()...).List(&c.traps), "traps", "run only these of "+strings.Join(trap.Names(), ", "))
	flags.Var(option.TTL.One(&c.ttl), "ttl", "give this TTL to the leases that are meant to expire (default: the shortest that etcd grants, usually 2s)")
	flags.Var(option.UpTo(search.Longest).One(&c.budget), "search", "search each subject that you name for this long; 0 turns it off (default: as long as every single fault takes)")
	flags.Var(option.Positive(option.UpTo(search.Longest)).One(&c.soak), "soak", "instead of the traps and the search, strike random faults for this long")
	flags.Func("replay", "run only this `schedule`, as a failure printed it", func(text string) error {
		schedule, err := search.Parse(text)
		c.replay = &schedule
		return err
	})
	flags.Func("baseline", "take the failures in this saved run (a `file`) for known ones, so that only a new one exits 1", func(path string) error {
		file, err := report.Load(path)
		c.baseline = &file
		return err
	})
	flags.BoolVar(&c.reap, "reap", false, "run a reaper beside the clients that are killed or frozen; a driver finds its folder in "+subject.LeaseDirVariable)
	c.flags = flags
	flags.StringArrayVar(&c.wrappers, "wrap", nil, "test the lock that this `command` takes around a job; it is given {endpoints}, {ttl} and {name}")
	flags.StringArrayVar(&c.tokenEnvs, "token-env", nil, "read the fencing token from this `variable` of a wrapper's job")
}

// Seed returns that of the baseline, with which a search tries the same pairs of faults again.
func (c *Check) Seed() (seed int64, known bool) {
	if c.baseline == nil {
		return 0, false
	}
	return c.baseline.Env.Seed, true
}

// Study starts each driver and wrapper once, to learn what it is.
func (c *Check) Study(ctx context.Context, setup runner.Setup) (runner.Study, error) {
	wrappers, err := c.parseWrappers()
	if err != nil {
		return runner.Study{}, err
	}
	subjects, err := c.selection.Resolve(ctx, setup)
	if err != nil {
		return runner.Study{}, err
	}
	for _, name := range wrapperNames[len(wrappers):] {
		if slices.ContainsFunc(subjects, func(s subject.Subject) bool { return s.Name == name && s.Form == nil }) {
			return runner.Study{}, fmt.Errorf("the subject %s needs a command; give it with --wrap", name)
		}
	}
	chosen := c.selection.Named() || c.selection.HasDrivers() || len(wrappers) > 0
	subjects = slices.DeleteFunc(subjects, func(s subject.Subject) bool {
		return s.Form == nil || s.Flags == nil && chosen && !c.selection.Named()
	})
	if err := trap.Possible(c.traps, setup.Target); err != nil {
		return runner.Study{}, err
	}

	l, err := setup.Lab()
	if err != nil {
		return runner.Study{}, err
	}
	for i, wrapper := range wrappers {
		s, err := wrapper.Introduce(ctx, l)
		if err != nil {
			return runner.Study{}, runner.CannotMeasure(err)
		}
		subjects = slices.Insert(subjects, i, s)
	}
	for i := range subjects {
		subjects[i].Reaped = c.reap
	}
	shortest, err := l.ShortestTTL(ctx)
	if err != nil {
		return runner.Study{}, runner.CannotMeasure(err)
	}
	ttl := cmp.Or(c.ttl, subject.TTL(max(shortest, 2*time.Second), subjects...))
	if err := subject.CheckTTL(ttl, subjects...); err != nil {
		return runner.Study{}, err
	}
	if c.baseline != nil {
		if err := checkBaseline(*c.baseline, subjects); err != nil {
			return runner.Study{}, err
		}
		for i, s := range subjects {
			subjects[i] = accept(s, *c.baseline)
		}
	}
	study, err := c.plan(trap.Matrix{
		Subjects: subjects, Chosen: chosen, Control: c.control, Traps: c.traps,
		TTL: ttl, ShortestTTL: shortest, Trials: setup.Trials, Target: setup.Target,
	}, setup)
	if err == nil && (len(wrappers) > 0 || c.selection.HasDrivers()) {
		study.Plans[0].Notice = "your own commands, whose library may keep those keys under " + lab.LockFolder
	}
	return study, err
}

// plan has the traps, unless a soak or a replay takes their place, and then the search.
func (c *Check) plan(matrix trap.Matrix, setup runner.Setup) (study runner.Study, err error) {
	settings := search.Settings{TTL: matrix.TTL, Budget: cmp.Or(c.soak, c.budget), Soak: c.soak > 0, Replay: c.replay}
	searches := settings.Soak || c.replay != nil || c.budget > 0 || matrix.Chosen && len(c.traps) == 0 && !c.flags.Changed("search")
	searched := slices.DeleteFunc(slices.Clone(matrix.Subjects), func(s subject.Subject) bool {
		return !search.Accepts(s) || settings.Soak && !matrix.Chosen && s.Kind != subject.Lock
	})
	var skipped []string
	switch instead := settings.Soak || c.replay != nil; {
	case instead && matrix.Chosen && len(searched) < len(matrix.Subjects):
		return study, errors.New("only locks and elections can be soaked or replayed; leave the registries and the control out of --subject")
	case c.replay != nil && !matrix.Chosen:
		return study, errors.New("--replay needs the subject that failed; give the whole command that the failure printed")
	case !instead:
		study, err = matrix.Study()
		skipped = matrix.SkippedForSafety()
	}
	if err == nil && searches && len(searched) > 0 {
		var plan runner.Plan
		plan, err = search.Plan(searched, settings, setup)
		study.Plans = append(study.Plans, plan)
	}
	ofTraps := study.Interpret
	study.Interpret = func(file *report.File) {
		if ofTraps != nil {
			ofTraps(file)
		}
		nameOwners(file, matrix.Subjects)
		answer(file, skipped)
	}
	return study, err
}

func (c *Check) parseWrappers() (wrappers []subject.Wrapper, err error) {
	switch {
	case c.soak > 0 && (len(c.traps) > 0 || c.budget > 0 || c.replay != nil):
		return nil, errors.New("--soak runs instead of the traps and the search; leave out --traps, --search and --replay")
	case c.replay != nil && (len(c.traps) > 0 || c.budget > 0):
		return nil, errors.New("--replay runs instead of the traps and the search; leave out --traps and --search")
	case len(c.wrappers) > len(wrapperNames):
		return nil, errors.New("give --wrap once, or twice to see whether two locks exclude each other")
	case len(c.tokenEnvs) > len(c.wrappers):
		return nil, errors.New("each --token-env belongs to a --wrap")
	}
	for i, command := range c.wrappers {
		var tokenEnv string
		if len(c.tokenEnvs) > 0 {
			tokenEnv = c.tokenEnvs[min(i, len(c.tokenEnvs)-1)]
		}
		wrapper, err := subject.ParseWrapper(wrapperNames[i], command, tokenEnv, c.selection.StartTimeout())
		if err != nil {
			return nil, err
		}
		wrappers = append(wrappers, wrapper)
	}
	return wrappers, nil
}
