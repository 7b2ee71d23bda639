package compare

import (
	"slices"
	"time"

	"github.com/etcdlab/etcdlab/report"
)

const driftNote = "OLD and NEW did not take turns, so a machine whose speed drifted would also look like a change of speed. " +
	"To rule that out, save short runs of each in turn to two folders, and compare those."

// tookTurns reports whether each side has a file that was started before one of the other's.
func tookTurns(a, b Run) bool {
	before := func(a, b []time.Time) bool {
		return len(a) > 0 && len(b) > 0 && slices.MinFunc(a, time.Time.Compare).Before(slices.MaxFunc(b, time.Time.Compare))
	}
	return before(a.starts, b.starts) && before(b.starts, a.starts)
}

// slower reports whether a rate, a wait or a latency fails the comparison.
func (c CaseChange) slower() bool {
	return slices.ContainsFunc(c.Metrics, func(m MetricChange) bool {
		return m.Gates && m.Ruling == Regressed && (m.Unit == report.PerSecond || m.Percentile > 0)
	})
}
