package trap

import (
	"fmt"
	"strings"

	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab/fault"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"
)

// consultJudge holds the whole trial against the promises of safety, whatever the script looked for.
// If the judge can explain a failure by what was seen, that replaces the trap's usual cause, and it returns the timeline.
func (t *trial) consultJudge(verdict *history.Judgement, property *runner.Property) (timeline report.Timeline) {
	if t.recorder == nil {
		return timeline
	}
	record, err := t.recorder.Record()
	if err != nil {
		return timeline
	}
	failed := verdict.Verdict == report.Violated
	for _, f := range history.Judge(record) {
		switch {
		case failed && property.Severity == report.Safety && f.Promise.Severity == report.Safety:
		case failed && property.Severity == report.Liveness && f.Promise == history.CleanUp:
		// That a lock cannot report a loss is for cut-off to say, not for every trap in which it loses one.
		case f.Promise.Severity == report.Safety && f.Cause != history.NeverTold:
			if !f.Certain && !t.Doubted && !failed { // The trial is run again.
				*verdict = history.Unknown("%s, which a starved process can explain", f.Evidence)
				return timeline
			}
			*verdict = history.Violated("%s", f.Evidence)
			property.Severity, property.Impact = report.Safety, f.Promise.Impact
		default:
			continue
		}
		if f.Cause != history.Unexplained {
			property.Why, property.Remedy = f.Cause.Why, f.Cause.Remedy
		}
		property.Story, timeline = record.Tell(f)
		break
	}
	return timeline
}

// noteFault tells the judge of a fault on something of a client's, such as "A's link".
func (t *trial) noteFault(name fault.Name, target, what string) (healed func(refused ...clock.Instant)) {
	if t.recorder == nil {
		return func(...clock.Instant) {}
	}
	who, part, _ := strings.Cut(target, "'s ")
	f := history.Fault{Who: who, What: what, Effect: effects[name]}
	if part != "" {
		f.What = fmt.Sprintf("has its %s %s", part, what)
	} else if f.Effect == history.Freezes || f.Effect == history.Kills {
		f.What = "is " + what
	}
	if part == "member" {
		f.Effect = history.Disrupts
	}
	return t.recorder.Fault(f)
}

var effects = map[fault.Name]history.Effect{fault.Freeze.Name: history.Freezes, fault.Kill.Name: history.Kills, fault.Revoke.Name: history.Takes}
