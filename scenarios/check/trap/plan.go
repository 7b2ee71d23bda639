package trap

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/fault"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

// Scenario is what results call the traps.
const Scenario = "check"

// Matrix is which subjects are to meet which traps.
type Matrix struct {
	Subjects []subject.Subject
	// Chosen says that the user chose the subjects, so each has to meet a trap.
	Chosen bool
	// Control runs every time. If it passes, the others' passing means nothing.
	Control subject.Subject
	// Traps names those to run. Without any, all run that can.
	Traps []string
	// TTL is for the traps in which a lease is meant to expire. ShortestTTL is the least that etcd grants.
	TTL, ShortestTTL time.Duration
	Trials           int
	Target           lab.Config
}

// Study fails if a subject or a trap that was asked for would not run, so that a run never passes
// for something that it did not try.
func (m Matrix) Study() (runner.Study, error) {
	plan := runner.Plan{Section: m.section(), Trials: m.Trials, SideBySide: true, Fold: "trap"}
	obstacles := map[string]string{}
	for _, s := range m.Subjects {
		cases, leftOut := m.casesOf(s)
		if len(cases) == 0 && m.Chosen {
			return runner.Study{}, fmt.Errorf("none of those traps applies to %s%s; leave out --traps to run all that do", s.Name, because(leftOut))
		}
		plan.Cases = append(plan.Cases, cases...)
		maps.Copy(obstacles, leftOut)
	}
	for _, name := range m.Traps {
		if !slices.ContainsFunc(plan.Cases, func(c runner.Case) bool { return c.Params["trap"] == name }) {
			obstacles[mixed.name] = "it needs two locks, each given with --driver or --wrap"
			maps.DeleteFunc(obstacles, func(other, _ string) bool { return other != name })
			return runner.Study{}, fmt.Errorf("the trap %s applies to none of those subjects%s; leave it out of --traps", name, because(obstacles))
		}
	}
	if !slices.ContainsFunc(plan.Cases, func(c runner.Case) bool { return c.Control }) {
		cases, _ := m.casesOf(m.Control)
		if len(cases) == 0 {
			cases = []runner.Case{m.newCase(contend, m.Control, contend.variantsFor(m.Control, nil))}
		}
		plan.Cases = append(plan.Cases, cases...)
	}
	return runner.Study{Plans: []runner.Plan{plan}, Interpret: flagUntried}, nil
}

// flagUntried keeps a subject that met no trap from passing.
func flagUntried(file *report.File) {
	for i, result := range file.Results {
		if len(result.Checks) == 0 && result.Unfinished == "" {
			file.Results[i].Unfinished = "no trap could land on it"
		}
	}
}

// Possible fails if one of the named traps cannot be set on the target. It starts nothing.
func Possible(names []string, target lab.Config) error {
	for _, t := range traps {
		if _, err := (runner.Case{OwnCluster: t.cluster}).Cluster(target); err != nil && slices.Contains(names, t.name) {
			return fmt.Errorf("the trap %s: %w", t.name, err)
		}
	}
	return nil
}

func because(leftOut map[string]string) string {
	for _, name := range slices.Sorted(maps.Keys(leftOut)) {
		return fmt.Sprintf(" (%s: %s)", name, leftOut[name])
	}
	return ""
}

func (m Matrix) includes(t trap) bool { return len(m.Traps) == 0 || slices.Contains(m.Traps, t.name) }

// casesOf also returns the traps that make sense for the subject and yet cannot run, each with the reason.
func (m Matrix) casesOf(s subject.Subject) (cases []runner.Case, leftOut map[string]string) {
	leftOut = map[string]string{}
	for _, t := range traps {
		variants := t.variantsFor(s, m.others(s))
		if len(variants) == 0 || !m.includes(t) {
			continue
		}
		c := m.newCase(t, s, variants)
		if lacking := s.Lacks(t.needs...); len(lacking) > 0 {
			leftOut[t.name] = whatToAdd[lacking[0]]
		} else if _, err := c.Cluster(m.Target); err != nil {
			leftOut[t.name] = err.Error()
		} else {
			cases = append(cases, c)
		}
	}
	if len(cases) > 0 {
		cases[0].LeftOut = leftOut
	}
	return cases, leftOut
}

var whatToAdd = map[subject.Ability]string{
	subject.Resident:   "a wrapper or a service starts anew for each turn and reports no errors; write a driver to meet this trap",
	subject.Names:      "it needs several elections in one cluster, so the keys have to follow {name}",
	subject.Cancel:     `it calls off a wait, which needs the ability "cancel"`,
	subject.Concurrent: `it acquires twice on one session, which needs the ability "concurrent"`,
	subject.FIFO:       `it is for locks that queue, and have the ability "fifo"`,
	subject.Endpoints:  "it needs a client that takes a comma list as {endpoints}, and works when the first is down",
	subject.Login:      `it needs the ability "login": to log in as $ETCDCTL_USER with $ETCDCTL_PASSWORD, if they are set`,
}

// others returns the subjects from the command line that s is meant to share a name with.
func (m Matrix) others(s subject.Subject) []subject.Subject {
	return slices.DeleteFunc(slices.Clone(m.Subjects), func(other subject.Subject) bool {
		return s.Flags == nil || other.Flags == nil || other.Name == s.Name || !s.Can(subject.Names) || !other.Can(subject.Names)
	})
}

func (m Matrix) newCase(t trap, s subject.Subject, variants []variant) runner.Case {
	ttl, trials := m.TTL, len(variants)
	if t.ttl > 0 {
		ttl = max(t.ttl, s.ShortestTTL, (m.ShortestTTL * 5 / 2).Truncate(time.Second))
	}
	if t.tries != nil {
		trials = max(trials, t.tries(s))
	}
	if t.cluster == nil && !s.Can(subject.Names) {
		t.cluster = anyCluster
	}
	clients := max(t.clients, 3)
	return runner.Case{
		Params: report.Params{"subject": s.Name, "trap": t.name, "ttl": m.TTL.String()},
		TTL:    m.TTL, Limit: m.Target.Conditions.Scale(4*min(ttl, max(m.TTL, longTTL/2)) + 2*time.Minute), Variants: trials,
		Processes: max(t.victims, (clients-1)*s.Cost()), Connections: 6 * clients, OwnCluster: t.cluster, Control: s.Control,
		Run: func(ctx context.Context, rt *runner.Trial) error {
			tr := &trial{Trial: rt, ctx: ctx, trap: t, variant: variants[rt.Index%len(variants)], subject: s, ttl: ttl, name: rt.Prefix + "lock"}
			tr.healed = map[*fault.Incident]func(...clock.Instant){}
			return tr.run(m.expected(t, s), m.repeatCommand(t, s))
		},
	}
}

func (m Matrix) expected(t trap, s subject.Subject) report.Verdict {
	switch {
	case !s.HasFlaw(t.name):
		return report.Held
	case s.Control || m.Target.Conditions == lab.Conditions{} && len(m.Target.Endpoints) == 0:
		return report.Violated
	default: // Some known flaws are races, which other timings may hide.
		return report.Either
	}
}

func (m Matrix) repeatCommand(t trap, s subject.Subject) string {
	args := append([]string{"etcdlab", "check"}, s.Naming()...)
	if t.name == mixed.name {
		for _, other := range m.others(s) {
			args = append(args, other.Flags...)
		}
	}
	args = append(args, "--traps", t.name, "--ttl", m.TTL.String())
	return shellescape.QuoteCommand(append(args, m.Target.Flags()...))
}

func (m Matrix) section() report.Section {
	contenders, registries := report.Table{Transposed: true}, report.Table{Transposed: true}
	for _, t := range traps {
		column := report.Column{Heading: t.name, Check: t.name, Severity: t.severity}
		if t.script != nil || t.variants != nil {
			contenders.Columns = append(contenders.Columns, column)
		}
		if t.registry != nil {
			registries.Columns = append(registries.Columns, column)
		}
	}
	for _, s := range append(slices.Clip(m.Subjects), m.Control) {
		table := &contenders
		if s.Kind == subject.Registry {
			table = &registries
		}
		table.Only = append(table.Only, report.Params{"subject": s.Name, "ttl": m.TTL.String()})
	}
	tables := slices.DeleteFunc([]report.Table{contenders, registries}, func(t report.Table) bool { return t.Only == nil })
	return report.Section{
		Scenario: Scenario,
		Title:    "The trap matrix",
		About: "Each trap recreates one way to fail in production, and some use a TTL of their own. " +
			"The control, broken, has to fail, which shows that the traps work." +
			words.When(len(m.Subjects) > 1 && slices.ContainsFunc(m.Subjects, func(s subject.Subject) bool { return s.Stock }),
				" etcd's own lock is called mutex here, its election stock, and its registry endpoints."),
		Params: []string{"subject", "ttl"},
		Tables: tables,
	}
}

// SkippedForSafety returns the traps for safety that a subject would have met, had the user not named others.
func (m Matrix) SkippedForSafety() (names []string) {
	for _, t := range traps {
		meets := func(s subject.Subject) bool {
			return len(t.variantsFor(s, m.others(s))) > 0 && len(s.Lacks(t.needs...)) == 0
		}
		if t.severity == report.Safety && !m.includes(t) && slices.ContainsFunc(m.Subjects, meets) {
			names = append(names, t.name)
		}
	}
	return names
}
