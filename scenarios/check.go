package scenarios

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/option"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// Check asks whether locks and elections are safe: by scripted traps, or by a soak of random faults.
type Check struct {
	// No subjects, or no traps, means all.
	subjects []subjectName
	traps    []trapName
	ttl      time.Duration
	soak     time.Duration
	// templates are the wrappers, and tokenEnvs the variables that hold their tokens.
	templates, tokenEnvs []string
}

// NewCheck returns the check with its defaults.
func NewCheck() *Check { return &Check{ttl: 2 * time.Second} }

// Flags binds the parameters.
func (c *Check) Flags(flags *pflag.FlagSet) {
	var subjectNames []subjectName
	for _, s := range subjects {
		subjectNames = append(subjectNames, s.title())
	}
	var trapNames []trapName
	for _, t := range traps {
		trapNames = append(trapNames, t.name)
	}
	flags.Var(option.OneOf(subjectNames...).List(&c.subjects), "subject", "only these of "+join(subjectNames, ", "))
	flags.Var(option.OneOf(trapNames...).List(&c.traps), "traps", "only these of "+join(trapNames, ", "))
	flags.Var(option.TTL.One(&c.ttl), "ttl", "time to live of the leases, wherever one is meant to expire")
	flags.Var(option.Positive(option.UpTo(maxSoak)).One(&c.soak), "soak", "instead of the traps, strike random faults for this long")
	flags.StringArrayVar(&c.templates, "wrap", nil, "test the lock that this `command` takes around a job; it is given "+join(placeholders, ", "))
	flags.StringArrayVar(&c.tokenEnvs, "token-env", nil, "the `variable` in which a wrapper's job finds its fencing token")
}

// Soaks reports whether a soak was asked for.
func (c *Check) Soaks() bool { return c.soak > 0 }

// Plan leaves out what cannot be done to the target, unless it was asked for by name.
func (c *Check) Plan(trials int, target lab.Config) (runner.Plan, error) {
	chosen, err := c.chooseSubjects()
	if err != nil {
		return runner.Plan{}, err
	}
	if c.Soaks() {
		return c.planSoak(chosen, trials, target)
	}
	plan := runner.Plan{Section: checkSection(), Trials: trials, SideBySide: true, Fold: "trap", Answer: concludeCheck}
	if len(c.templates) > 0 {
		plan.Notice = "wrappers, whose library may keep those keys under " + lab.LockFolder
	}
	for _, s := range chosen {
		for _, t := range traps {
			sprung := t.against(s, c.ttl)
			_, impossible := sprung.Cluster(target)
			possible := impossible == nil
			if wanted(c.traps, t.name) && t.applies(s) && (possible || len(c.traps) > 0) {
				plan.Cases = append(plan.Cases, sprung)
			}
		}
	}
	if slices.ContainsFunc(chosen, func(s subject) bool { return s.flaws != nil && !isControl(s) }) {
		plan.Section.About += " mutex, stock and endpoints are etcd's own recipes."
	}
	if err := c.everyChoiceRuns(plan.Cases); err != nil {
		return runner.Plan{}, err
	}
	// The control runs every time: if it holds, the others' holding means nothing.
	if !slices.ContainsFunc(plan.Cases, func(c runner.Case) bool { return c.Params["subject"] == string(control) }) {
		plan.Cases = append(plan.Cases, contendTrap.against(control.find(), c.ttl))
	}
	return plan, nil
}

func wanted[T comparable](chosen []T, name T) bool {
	return len(chosen) == 0 || slices.Contains(chosen, name)
}

// everyChoiceRuns keeps a run from passing for something that it never tried.
func (c *Check) everyChoiceRuns(cases []runner.Case) error {
	runs := func(param, value string) bool {
		return slices.ContainsFunc(cases, func(c runner.Case) bool { return c.Params[param] == value })
	}
	for _, name := range c.subjects {
		if !runs("subject", string(name)) {
			return fmt.Errorf("none of those traps applies to %s; leave out --traps to run all that do", name)
		}
	}
	for _, name := range c.traps {
		if !runs("trap", string(name)) {
			return fmt.Errorf("the trap %s applies to none of those subjects; leave out --subject to run all that it does", name)
		}
	}
	return nil
}

func (tr trap) against(s subject, ttl time.Duration) runner.Case {
	expected := report.Held
	if slices.Contains(s.flaws, tr.name) {
		expected = report.Violated
	}
	if isWrapper(s) {
		tr.variants, tr.actors = cmp.Or(tr.wrapVariants, tr.variants), wrapperActors
	}
	own := tr.harm.own()
	if tr.harm >= MemberFaults {
		own = func(config *lab.Config) error {
			config.Members = max(config.Members, 3)
			return tr.harm.own()(config)
		}
	}
	// A lone reader excludes everybody else, so each script holds with one in either part.
	readers := []string{""}
	if s.shares && !tr.writersOnly {
		readers = []string{"", "A", "B"}
		tr.variants = min(len(readers)*max(tr.variants, 1), cutOffPhases)
	}
	return runner.Case{
		Params: report.Params{"subject": string(s.title()), "trap": string(tr.name), "ttl": ttl.String()},
		TTL:    ttl, Limit: 4*ttl + time.Minute, Variants: tr.variants, Processes: tr.actors, OwnCluster: own,
		Run: func(ctx context.Context, t *runner.Trial) error {
			scene := &scene{Trial: t, ctx: ctx, subject: s, at: newSeat(t, s.name, cmp.Or(tr.ttl, ttl))}
			scene.at.reader = readers[t.Index%len(readers)]
			judgement, err := scene.play(tr.script)
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if err != nil {
				judgement = history.Unknown("%v", err)
			}
			if scene.at.reader != "" {
				judgement.Evidence += ", with " + scene.at.reader + " a reader"
			}
			if s.wrapper != nil && judgement.Verdict != report.Held {
				judgement.Evidence += s.wrapper.caveat()
			}
			if judgement.Verdict == report.Violated {
				timeline := scene.story.Timeline(string(tr.name), clock.Now())
				timeline.Check = string(tr.name)
				t.Draw(timeline)
			}
			t.Check(runner.Property{Name: string(tr.name), Why: tr.why, Remedy: tr.remedy}, expected, judgement)
			return nil
		},
	}
}

func checkSection() report.Section {
	contention, discovery := report.Table{Transposed: true}, report.Table{Transposed: true}
	for _, t := range traps {
		table := &contention
		if t.applies(subject{family: registryFamily}) {
			table = &discovery
		}
		table.Columns = append(table.Columns, report.Column{Heading: string(t.name), Check: string(t.name)})
	}
	return report.Section{
		Scenario: "check",
		Title:    "The trap matrix",
		About: "Each trap is a way in which locks, elections or discovery fail in the field. " +
			"broken is a control, which has to fail. A violation that nobody expected is in capitals.",
		Params: []string{"subject", "ttl"},
		Tables: []report.Table{contention, discovery},
	}
}

func concludeCheck(results []report.Result) string {
	var sound, flawed []string
	for _, result := range results {
		switch name, n := result.Params["subject"], violations(result); {
		case name == string(control):
		case n == 0:
			sound = append(sound, name)
		default:
			flawed = append(flawed, fmt.Sprintf("%s violated %d of %d", name, n, len(result.Checks)))
		}
	}
	parts := []string{"The control failed, as it should"}
	if len(sound) > 0 {
		parts = append(parts, join(sound, ", ")+" held every trap tried")
	}
	if len(flawed) > 0 {
		parts = append(parts, join(flawed, ", "))
	}
	return join(parts, "; ") + "."
}

func violations(trial report.Result) (n int) {
	for _, check := range trial.Checks {
		if check.Observed == report.Violated {
			n++
		}
	}
	return n
}

// Study plans the check.
func (c *Check) Study(ctx context.Context, setup runner.Setup) (runner.Study, error) {
	plan, err := c.Plan(setup.Trials, setup.Target)
	if err == nil && len(c.templates) > 0 {
		var l *lab.Lab
		if l, err = setup.Lab(); err == nil {
			chosen, _ := c.chooseSubjects()
			if err = c.rehearse(ctx, l, chosen); err != nil {
				err = runner.CannotMeasure(err)
			}
		}
	}
	return runner.Study{Plans: []runner.Plan{plan}}, err
}
