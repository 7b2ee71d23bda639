package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

var errDisturbed = errors.New("etcdlab stood still or etcd stalled at each attempt; use a machine that is less busy")

// coverage is what the trials that count have tried.
type coverage struct {
	// schedules counts those in which every strike landed or some did, and missed those in which none did.
	schedules, missed, undone   int
	strikes, entries, disturbed int
	steps                       map[string]bool
	faults                      map[*faultKind]bool
	// unprovoked says that no fault was tried, because the lock fails without any.
	unprovoked bool
	// starved says that the machine was too busy for a client to try again as often as restraint forbids.
	starved bool
	// partial says that no copy of a replay met all of its strikes.
	partial bool
}

func (c *coverage) add(o outcome) {
	if c.steps == nil {
		c.steps, c.faults = map[string]bool{}, map[*faultKind]bool{}
	}
	if c.entries += o.entries; len(o.landed.strikes) == 0 && len(o.planned.strikes) > 0 {
		c.missed++
		return
	}
	c.schedules++
	for _, strike := range o.landed.strikes {
		c.strikes, c.steps[o.landed.workload.name+strike.String()] = c.strikes+1, true
		for _, f := range strike.faults {
			c.faults[f] = true
		}
	}
}

// report records the verdicts, and what they cover.
func (s *search) report(verdicts []verdict) {
	t, c := s.runner, s.coverage
	for name, count := range map[string]int{"steps": len(c.steps), "fault_kinds": len(c.faults), "faults": c.strikes, "schedules": c.schedules, "acquisitions": c.entries} {
		t.Measure(runner.Higher(name, report.Count), float64(count))
	}
	var passedOver []verdict
	for _, v := range verdicts {
		if !v.confirmed && !v.starved && v.Promise.Severity != report.Safety {
			passedOver = append(passedOver, v)
			t.Note(fmt.Sprintf("In the schedule %s, %s. No replay showed that again, and a busy machine can explain it.", v.schedule, v.Evidence))
		}
	}
	verdicts = slices.DeleteFunc(verdicts, func(v verdict) bool {
		return slices.ContainsFunc(passedOver, func(other verdict) bool { return other.Cause == v.Cause })
	})
	for _, promise := range history.Promises {
		s.reportPromise(promise, slices.DeleteFunc(slices.Clone(verdicts), func(v verdict) bool { return v.Promise != promise }))
	}
	s.reportLimits()
}

// reportPromise records a check for the promise, and one beneath it for each cause for which it was broken.
func (s *search) reportPromise(promise history.Promise, verdicts []verdict) {
	expected, judgement := report.Either, history.Judgement{}
	for _, v := range verdicts {
		name, known := promise.Name+report.CauseSeparator+v.Cause.Name, s.knows(v.finding)
		evidence := fmt.Sprintf("%s (in %s)", v.Evidence, words.Plural(v.seen, "trial"))
		part := history.Violated("%s", evidence)
		switch {
		case v.starved:
			part = history.Unknown("%s, but the machine was busy enough to explain it; use a quieter one, or a longer --ttl", evidence)
		case !v.confirmed:
			part = history.Unknown("%s, but no replay showed that again, and a starved process can explain it; run the check again", evidence)
		case !v.replayed && s.ctx.Err() != nil:
			part.Evidence += "; the run was stopped before a replay"
		case !v.replayed:
			part.Evidence += "; it is rare, and no replay showed it again"
		}
		if known && !v.confirmed {
			continue
		}
		s.runner.Check(runner.Property{
			Name: name, Severity: promise.Severity, Impact: promise.Impact, Why: v.Cause.Why, Remedy: v.Cause.Remedy,
			Story: v.story, Log: v.log, Repeat: s.replayCommand(v.schedule),
		}, runner.HeldUnless(known), part)
		v.timeline.Check = name
		s.runner.Draw(v.timeline)
		if judgement.Verdict != report.Violated {
			judgement = part
		}
		if !known {
			expected = report.Held
		}
	}
	if judgement.Verdict == "" {
		expected, judgement = report.Held, history.Held("kept in %s", words.Plural(s.coverage.schedules, "schedule"))
		if why := s.whyUntested(promise); why != "" {
			s.runner.LeaveOut(promise.Name, why)
			return
		}
		if why := s.whyUnfinished(); why != "" {
			judgement = history.Unknown("%s", why)
		}
	}
	s.runner.Check(runner.Property{Name: promise.Name, Severity: promise.Severity, Impact: promise.Impact}, expected, judgement)
}

// whyUntested explains a promise that could not have been seen to break, or returns nothing.
func (s *search) whyUntested(promise history.Promise) string {
	dealt := s.coverage.faults
	switch {
	case promise == history.Tokens && !s.subject.Can(subject.Token):
		return "it gives no fencing token"
	case s.coverage.unprovoked:
		return "no fault was tried, since it fails without any"
	case s.whyUnfinished() != "":
		return ""
	case promise == history.Notice && s.opaque:
		return "its messages cannot be read, so its keys are not known"
	case promise == history.Notice && !dealt[revoke] && !dealt[deleteKey]:
		return "no schedule took a holder's key or lease"
	case promise == history.Restraint && s.coverage.starved:
		return "it tries again often, and the machine was too busy to show how often; run the check again on a quieter one"
	case promise == history.Restraint && !dealt[refuse]:
		return "no schedule refused a client's connections"
	default:
		return ""
	}
}

// whyUnfinished explains why the search did not cover all that a pass has to, or returns nothing.
func (s *search) whyUnfinished() string {
	c := s.coverage
	switch {
	case s.ctx.Err() != nil:
		return fmt.Sprintf("it was stopped after %s: %v", words.Plural(c.schedules, "schedule"), context.Cause(s.ctx))
	case s.lastErr != nil:
		return fmt.Sprint("a schedule could not be run: ", s.lastErr)
	case c.undone > 0 && s.reason != nil && (!s.closing() || 2*c.disturbed > c.undone):
		return fmt.Sprintf("%s could not be judged, because %v", words.Plural(c.undone, "schedule"), s.reason)
	case c.undone > 0:
		return fmt.Sprintf("its time was up with %s still to run; give it more with --search", words.Plural(c.undone, "schedule"))
	case c.strikes == 0 && s.Replay == nil:
		return fmt.Sprint("no fault landed: ", cmp.Or(s.reason, errors.New("the time was too short")))
	case c.partial:
		return "the lock never took a step at which the schedule strikes"
	default:
		return ""
	}
}

// reportLimits says what could not be tried, and why.
func (s *search) reportLimits() {
	t := s.runner
	if s.ttl != s.givenTTL {
		t.Note(fmt.Sprintf("It was given a TTL of %v, but its leases have %v. The verdicts go by the real one.", s.givenTTL, s.ttl))
	}
	if s.Replay != nil {
		return
	}
	if s.coverage.missed > 0 {
		t.Fact("missed", fmt.Sprint(s.coverage.missed))
	}
	for _, f := range faults {
		if err := impossible(f, s.target); err != nil && (s.Soak || !f.soakOnly) {
			t.LeaveOut("the fault "+f.name, err.Error())
		}
	}
	if !s.subject.Can(subject.Cancel) {
		t.LeaveOut("the fault "+cancel.name, `it calls off a wait, which needs the ability "cancel"`)
	}
	if s.opaque {
		t.LeaveOut("the faults at its messages", "its messages cannot be read, as under TLS; check it without --endpoints")
	}
}

// Scenario is what results call the search, or the soak.
func (settings Settings) Scenario() string {
	if settings.Soak {
		return "soak"
	}
	return "search"
}

// promised explains the promises whose names do not speak for themselves.
var promised = map[history.Promise]string{
	history.Notice:      "A holder learns within a TTL that its key or lease is gone.",
	history.CleanUp:     "A client that released, gave up or died leaves no key or lease behind.",
	history.KeepsTenure: "With no fault, no holder loses its lock and no waiter fails.",
	history.Restraint:   "A client does not flood etcd with retries during an outage.",
}

func (settings Settings) section() report.Section {
	promises, covered := report.Table{}, report.Table{Title: "What that covers", Columns: []report.Column{
		{Heading: "steps", Metric: "steps", Explain: "So many of the lock's own requests, replies and lines were struck."},
		{Heading: "kinds of fault", Metric: "fault_kinds"},
		{Heading: "faults", Metric: "faults"},
		{Heading: "acquisitions", Metric: "acquisitions"},
	}}
	for _, p := range history.Promises {
		promises.Columns = append(promises.Columns, report.Column{Heading: p.Name, Check: p.Name, Severity: p.Severity, Explain: promised[p]})
	}
	promises.Columns = append(promises.Columns, report.Column{Heading: "schedules", Metric: "schedules"},
		report.Column{Heading: "missed", Fact: "missed", Explain: "These schedules were not tried, because the lock did not take their step again."})
	section := report.Section{
		Scenario: settings.Scenario(), Title: "The search", About: "Each step of the lock meets each fault, and then some meet two.",
		Params: []string{"subject", "soak", "ttl", "reap"}, Tables: []report.Table{promises, covered},
	}
	switch {
	case settings.Soak:
		section.Title, section.About = "The soak", "Clients take turns while long random schedules of faults strike them and etcd."
	case settings.Replay != nil:
		section.Title, section.About = "The replay", "The schedule was "+settings.Replay.String()+"."
	}
	return section
}

// knows reports whether a failure is one of stock's known ones, or no graver than in the user's baseline.
func (s *search) knows(f finding) bool {
	accepted, inBaseline := s.subject.Accepted[report.CauseSeparator+f.Cause.Name]
	return slices.Contains(s.subject.Mistakes, f.Cause.Name) || inBaseline && !f.Promise.Severity.Graver(accepted)
}
