package compare

import (
	"math"
	"slices"
	"time"

	"github.com/etcdlab/etcdlab/report"
)

const (
	// correctionError is how much of a correction for drift may be wrong, since no workload follows
	// the reference exactly.
	correctionError = 0.5
	// largestDrift is how many times slower other work is taken to make a benchmark at most. On two
	// shared cores, one that does not wait has been seen to take over three times as long.
	largestDrift = 4
)

func hasReferences(m report.Metric) bool {
	return len(m.Samples) > 0 && len(m.References) == len(m.Samples)
}

func roundsOf(m report.Metric) []float64 {
	var rounds []float64
	for _, reference := range m.References {
		rounds = append(rounds, reference.Round)
	}
	return rounds
}

// removeDrift works out the samples that both sides would have had on the machine as it was during
// the quicker one. A change shows most clearly there, since the least of other work is mixed in.
func (m *MetricChange) removeDrift(before, after report.Metric) {
	oldRounds, newRounds := roundsOf(before), roundsOf(after)
	round, all := min(report.Median.Of(oldRounds), report.Median.Of(newRounds)), slices.Concat(oldRounds, newRounds)
	m.oldSamples, _ = samplesAt(round, before)
	var factors []float64
	m.newSamples, factors = samplesAt(round, after)
	m.Corrected = &Corrected{
		Old: summarize(m.oldSamples), New: summarize(m.newSamples),
		unsteadiness: math.Log(slices.Max(factors) / slices.Min(factors)), jitter: slices.Max(all) - slices.Min(all),
	}
}

// samplesAt also returns the factor by which it corrected each sample.
func samplesAt(round float64, m report.Metric) (samples, factors []float64) {
	for i, reference := range m.References {
		factor := 1 - reference.Share + reference.Share*round/reference.Round
		if m.Unit == report.PerSecond {
			factor = 1 / factor
		}
		samples, factors = append(samples, factor*m.Samples[i]), append(factors, factor)
	}
	return samples, factors
}

// corrected returns the metric as the rule sees it.
func (m MetricChange) corrected() MetricChange {
	if m.Corrected != nil {
		m.Old, m.New = m.Corrected.Old, m.Corrected.New
	}
	return m
}

// CorrectedChange is Change without the machine's drift, as far as that is known.
func (m MetricChange) CorrectedChange() float64 { return m.corrected().Change() }

// allowForDrift revises a ruling on the corrected samples in the light of the measured ones.
func (m MetricChange) allowForDrift(ruling Ruling, threshold float64, tookTurns bool) Ruling {
	switch {
	case m.Corrected == nil:
		// A slack already allows for what a busy machine adds.
		if ruling == Regressed && m.speed && m.Slack == 0 && !tookTurns && 1+m.worsening() < largestDrift {
			return MaybeDrift
		}
	case ruling == Same && m.matters(m.Old.Median, m.New.Median, threshold):
		return Drift
	case ruling == Regressed && (m.restsOnCorrection(threshold) || m.withinJitter()):
		return Suspect
	}
	return ruling
}

// restsOnCorrection reports whether a regression could come from an error in the correction, which
// grows with how far the machine moved between the runs and during NEW. A timer may set a lock's
// pace whatever the machine does, so NEW also has to be somewhat worse as it was measured.
func (m MetricChange) restsOnCorrection(threshold float64) bool {
	measured, corrected, limit := math.Log1p(m.worsening()), math.Log1p(m.corrected().worsening()), math.Log1p(threshold)
	doubt := correctionError * (math.Abs(corrected-measured) + m.Corrected.unsteadiness)
	return measured <= limit/2 || corrected-doubt <= limit
}

// withinJitter reports whether a wait grew by less than the reference's rounds vary. The median of
// a short wait jumps by that much once the scheduler delays over half of the operations.
func (m MetricChange) withinJitter() bool {
	return m.Percentile > 0 && m.Corrected.New.Median-m.Corrected.Old.Median < m.Corrected.jitter
}

// overlap reports whether neither side was measured wholly before the other.
func overlap(a, b []time.Time) bool {
	earlier := func(a, b []time.Time) bool {
		return len(a) > 0 && len(b) > 0 && slices.MaxFunc(a, time.Time.Compare).Before(slices.MinFunc(b, time.Time.Compare))
	}
	return !earlier(a, b) && !earlier(b, a)
}
