// Package check plans the traps and the soak for the subjects that the user names.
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
	"github.com/etcdlab/etcdlab/scenarios/check/soak"
	"github.com/etcdlab/etcdlab/scenarios/check/trap"
)

// Check asks whether locks and elections are safe: by scripted traps, or by a soak of random faults.
type Check struct {
	control   subject.Subject
	selection *subject.Selection
	// With no traps, all of them run.
	traps     []string
	ttl, soak time.Duration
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
	c.selection.Flags(flags, "subject", "only these of "+strings.Join(subject.BuiltIn().Names(), ", ")+
		"; mutex, stock and endpoints are etcd's own lock, election and registry, and broken is a control")
	flags.Lookup("subject").DefValue = "" // The help need not list them all again.
	flags.Var(option.OneOf(trap.Names()...).List(&c.traps), "traps", "only these of "+strings.Join(trap.Names(), ", "))
	flags.Var(option.TTL.One(&c.ttl), "ttl", "time to live of the leases that are meant to expire (default: the shortest that etcd grants, usually 2s)")
	flags.Var(option.Positive(option.UpTo(soak.Longest)).One(&c.soak), "soak", "instead of the traps, strike random faults for this long")
	flags.StringArrayVar(&c.wrappers, "wrap", nil, "test the lock that this `command` takes around a job; it is given {endpoints}, {ttl} and {name}")
	flags.StringArrayVar(&c.tokenEnvs, "token-env", nil, "the `variable` in which a wrapper's job finds its fencing token")
}

// Soaks reports whether a soak was asked for.
func (c *Check) Soaks() bool { return c.soak > 0 }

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
	shortest, err := l.ShortestTTL(ctx)
	if err != nil {
		return runner.Study{}, runner.CannotMeasure(err)
	}
	ttl := cmp.Or(c.ttl, max(shortest, 2*time.Second))
	if c.Soaks() {
		if !chosen {
			subjects = subject.Catalogue(subjects).Of(subject.Lock)
		}
		plan, err := soak.Plan(subjects, c.soak, ttl, setup)
		return runner.Study{Plans: []runner.Plan{plan}}, err
	}
	study, err := trap.Matrix{
		Subjects: subjects, Chosen: chosen, Control: c.control, Traps: c.traps,
		TTL: ttl, ShortestTTL: shortest, Trials: setup.Trials, Target: setup.Target,
	}.Study()
	if err == nil && (len(wrappers) > 0 || c.selection.HasDrivers()) {
		study.Plans[0].Notice = "your own commands, whose library may keep those keys under " + lab.LockFolder
	}
	return study, err
}

func (c *Check) parseWrappers() (wrappers []subject.Wrapper, err error) {
	switch {
	case len(c.traps) > 0 && c.Soaks():
		return nil, errors.New("--soak runs instead of the traps; leave out one of --soak and --traps")
	case len(c.wrappers) > len(wrapperNames):
		return nil, errors.New("give --wrap once, or twice to see whether two locks exclude each other")
	case len(c.tokenEnvs) > len(c.wrappers):
		return nil, errors.New("each --token-env belongs to a --wrap")
	case len(c.wrappers) > 0 && c.Soaks():
		return nil, errors.New("a wrapper cannot be soaked; write a --driver for the lock, or leave out --soak")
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
