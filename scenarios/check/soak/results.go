package soak

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/subject/counter"
	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

var (
	mutualExclusion = runner.Property{
		Name: "mutual_exclusion", Severity: report.Safety,
		Impact: "Two clients do the protected work at once, or fencing refuses the wrong one, although nothing has failed.",
		Why:    "The lock looks and takes in separate requests, or its token does not grow from one holder to the next.",
		Remedy: "Take the lock in one transaction, and use the create revision of the holder's key as the token.",
	}
	noLostUpdate = runner.Property{
		Name: "no_lost_update", Severity: report.Safety,
		Impact: "A holder that was paused or cut off overwrites the work of the next one.",
		Why:    "The counter does not check tokens, or a later holder's token was no greater than an earlier one's.",
		Remedy: "Use the create revision of the holder's key as the token, and have the resource check it on reads and on writes.",
	}
	progress = runner.Property{
		Name: "progress", Severity: report.Liveness,
		Impact: "Clients wait for good, although etcd and the network have recovered.",
		Why:    "A key has outlived its holder, or a waiter has missed the event that should wake it.",
		Remedy: "Put every key on a lease, and have a waiter read the keys again whenever its watch or its session ends.",
	}
)

const withoutToken = "it has no fencing token, so the counter cannot refuse a stale holder; " +
	`add the ability "token", and answer "acquired ID TOKEN" with the create revision of the lock's key`

// progressOf adds what the first of the stuck workers last logged, and its last error.
func progressOf(stuck workers) runner.Property {
	property := progress
	if len(stuck) == 0 {
		return property
	}
	if p := stuck[0].process.Load(); p != nil {
		property.Log = p.Log()
	}
	if err := stuck[0].lastError.Load(); err != nil {
		property.Log = append(property.Log, fmt.Sprintf("%s's last error: %v", stuck[0].name, *err))
	}
	return property
}

func (w *workload) check(t *runner.Trial, property runner.Property, expected report.Verdict, judgement history.Judgement) {
	property.Repeat = w.repeat
	t.Check(property, expected, judgement)
}

// worst returns the judgement of the contended resource, unless another one shows a violation.
func (w *workload) worst(judge func(*resource) history.Judgement) (history.Judgement, *resource) {
	for _, r := range w.resources {
		if judgement := judge(r); judgement.Verdict == report.Violated {
			return judgement, r
		}
	}
	return judge(w.resources[0]), w.resources[0]
}

func recordFaults(t *runner.Trial, landed map[target]int) {
	total := 0
	for _, target := range []target{onHolder, onWaiter, onLink, onMember} {
		t.Measure(runner.Higher("faults_"+string(target), report.Count), float64(landed[target]))
		total += landed[target]
	}
	t.Measure(runner.Higher("faults", report.Count), float64(total))
}

func recordCounters(t *runner.Trial, w *workload, fencing counter.Fencing) {
	var entries, refused, lost int
	for _, r := range w.resources {
		accesses := r.counter.Accesses()
		entries, lost = entries+r.witness.Entries(), lost+int(accesses.LostUpdates())
		refused += len(slices.DeleteFunc(accesses, func(a history.Access) bool { return !a.Refused }))
	}
	t.Measure(runner.Higher("acquisitions", report.Count), float64(entries))
	t.Measure(runner.Lower("refused", report.Count), float64(refused))
	t.Measure(runner.Lower("lost_updates", report.Count), float64(lost))

	judgement, judged := w.worst(func(r *resource) history.Judgement { return r.counter.Accesses().NoLostUpdate() })
	expected := report.Violated
	if fencing == counter.FullyFenced {
		expected = report.Held
		if judgement.Verdict == report.Held && refused == 0 {
			judgement = history.Unknown("no stale holder ever reached the counter, so fencing was not put to the test")
		}
	}
	if w.subject.Can(subject.Token) {
		w.check(t, noLostUpdate, expected, judgement)
	}
	if proof := judged.counter.Accesses().ShortestLoss(); proof != nil {
		var steps history.Timeline
		for i, kind := range []report.SpanKind{report.SpanWaiting, report.SpanActive, report.SpanHarm} {
			access := proof[i]
			steps.Add(history.Step{
				Who: fmt.Sprintf("%s(%d)", access.Who, access.Token), What: fmt.Sprint(access.Verb(), " ", access.Value), Kind: kind, At: access.At,
			})
		}
		t.Draw(steps.Draw("The shortest stretch that loses an update", 0))
	}
}

var section = report.Section{
	Scenario: "soak",
	Title:    "The soak",
	About: "Five workers increment counters under the lock while random faults strike holders, waiters, links and members. " +
		"The same lock without fencing is the control, which has to lose updates. --seed replays the schedule.",
	Params: []string{"subject", "fencing", "soak", "ttl"},
	Tables: []report.Table{{Columns: []report.Column{
		{Heading: "faults", Metric: "faults", Stat: report.Sum},
		{Heading: "acquisitions", Metric: "acquisitions", Stat: report.Sum},
		{Heading: "refused", Metric: "refused", Stat: report.Sum, Explain: "Reads and writes that a counter turned down, because it had seen a newer token."},
		{Heading: "lost", Metric: "lost_updates", Stat: report.Sum, Explain: "Increments that a counter accepted, and that are missing from its final value."},
		{Heading: "exclusion", Check: mutualExclusion.Name, Explain: "One holder at a time, judged before the first fault."},
		{Heading: "no lost update", Check: noLostUpdate.Name},
		{Heading: "progress", Check: progress.Name, Explain: "Every worker got the lock again after the last fault."},
	}}, {Title: "Faults that landed", Columns: []report.Column{
		{Heading: "holder", Metric: "faults_holder", Stat: report.Sum},
		{Heading: "waiter", Metric: "faults_waiter", Stat: report.Sum},
		{Heading: "link", Metric: "faults_link", Stat: report.Sum, Explain: "Faults of the network between a worker and etcd."},
		{Heading: "member", Metric: "faults_member", Stat: report.Sum},
		{Heading: "schedule", Fact: "schedule", Explain: "A digest, which is the same for runs that had the same schedule of faults."},
	}}},
}

func answer(results []report.Result) string {
	var fenced, controls, tokenless []report.Result
	for _, result := range results {
		switch {
		case result.Control:
			controls = append(controls, result)
		case result.LeftOut[noLostUpdate.Name] != "":
			tokenless = append(tokenless, result)
		default:
			fenced = append(fenced, result)
		}
	}
	var sentences []string
	if fenced != nil {
		sentences = append(sentences, fmt.Sprintf("With fencing, %s lost no update and left nobody stuck in %s; without it, the same schedule lost %s.",
			names(fenced), total(fenced, "faults", "fault"), total(controls, "lost_updates", "update")))
	}
	if tokenless != nil {
		sentences = append(sentences, fmt.Sprintf("With no fencing token, %s cannot keep out a holder that was paused, and lost %s in %s; nobody was left stuck.",
			names(tokenless), total(tokenless, "lost_updates", "update"), total(tokenless, "faults", "fault")))
	}
	return strings.Join(sentences, " ")
}

func names(results []report.Result) string {
	var names []string
	for _, result := range results {
		names = append(names, result.Params["subject"])
	}
	return strings.Join(names, ", ")
}

func total(results []report.Result, metric, noun string) string {
	sum := 0.0
	for _, result := range results {
		sum += report.Sum.Of(result.Metrics[metric].Samples)
	}
	return words.Plural(report.Count.Format(sum), noun)
}
