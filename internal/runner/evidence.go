package runner

import (
	"errors"
	"maps"
	"slices"

	"github.com/etcdlab/etcdlab/report"
)

// This file decides what is kept of an attempt that did not end well.

// unsafe reports whether a check saw a safety promise broken, even in a way that was expected. A stall
// of etcd or an election can explain a slow figure or a lost session, but never two holders.
func unsafe(check report.Check) bool {
	return check.Observed == report.Violated && check.Severity == report.Safety
}

func unsafeOrFinding(check report.Check) bool {
	return unsafe(check) || check.Outcome() == report.Finding
}

// only returns the wanted checks of a record, with their timelines and without any figure.
func only(record report.Result, wanted func(report.Check) bool) report.Result {
	checks := maps.Clone(record.Checks)
	maps.DeleteFunc(checks, func(_ string, check report.Check) bool { return !wanted(check) })
	timelines := slices.DeleteFunc(slices.Clone(record.Timelines), func(t report.Timeline) bool {
		_, kept := checks[t.Check]
		return !kept
	})
	return report.Result{Checks: checks, Timelines: timelines}
}

// SawViolation says that a check has just failed, which the trial will record later. No disturbance
// that comes after this moment can have caused it. Any goroutine may call it.
func (t *Trial) SawViolation() { t.decide() }

// excuseIfPaused withdraws the verdicts of an attempt that had seen nothing wrong before etcdlab stood
// still. The holders stood still with it, and no lock can keep a frozen holder from overlapping the next.
func (t *Trial) excuseIfPaused(err error) {
	if !errors.Is(err, paused) {
		return
	}
	if failed := failedChecks(only(t.record, unsafe)); failed != "" {
		t.excused = failed + " failed in a try that does not count, because etcdlab itself had just stood still, and the holders with it."
	}
	clear(t.record.Checks)
}
