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
	correctionError = 0.25
	// largestDrift is how many times slower other work is taken to make a benchmark at most. On two
	// shared cores, one that does not wait has been seen to take over three times as long.
	largestDrift = 4
)

func hasReferences(m report.Metric) bool {
	return len(m.Samples) > 0 && len(m.References) == len(m.Samples)
}

func medianRound(m report.Metric) float64 {
	var rounds []float64
	for _, reference := range m.References {
		rounds = append(rounds, reference.Round)
	}
	return report.Median.Of(rounds)
}

// withoutDrift returns the samples that both sides would have had on the machine as it was during
// the quicker one. A change shows most clearly there, since the least of other work is mixed in.
func withoutDrift(before, after report.Metric) (oldSamples, newSamples []float64) {
	round := min(medianRound(before), medianRound(after))
	return samplesAt(round, before), samplesAt(round, after)
}

func samplesAt(round float64, m report.Metric) []float64 {
	samples := slices.Clone(m.Samples)
	for i, reference := range m.References {
		stretch := 1 - reference.Share + reference.Share*round/reference.Round
		if m.Unit == report.PerSecond {
			stretch = 1 / stretch
		}
		samples[i] *= stretch
	}
	return samples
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
		speed := m.speed && (m.Unit == report.PerSecond || m.Percentile > 0)
		if ruling == Regressed && speed && !tookTurns && 1+m.worsening() < largestDrift {
			return MaybeDrift
		}
	case ruling == Same && m.matters(m.Old.Median, m.New.Median, threshold):
		return Drift
	case ruling == Regressed && m.restsOnCorrection(threshold):
		return Suspect
	}
	return ruling
}

// restsOnCorrection reports whether a regression that was not measured as one could come from
// correcting OLD by too much. If OLD's trials hardly vary on a busy machine, a timer may have set
// their pace, and then the whole correction is wrong.
func (m MetricChange) restsOnCorrection(threshold float64) bool {
	measured, corrected, limit := math.Log1p(m.worsening()), math.Log1p(m.corrected().worsening()), math.Log1p(threshold)
	doubt := correctionError * (corrected - measured)
	return measured <= limit && (corrected-doubt <= limit || math.Log(m.Old.Interval[1]/m.Old.Interval[0]) < doubt)
}

// overlap reports whether neither side was measured wholly before the other.
func overlap(a, b []time.Time) bool {
	earlier := func(a, b []time.Time) bool {
		return len(a) > 0 && len(b) > 0 && slices.MaxFunc(a, time.Time.Compare).Before(slices.MinFunc(b, time.Time.Compare))
	}
	return !earlier(a, b) && !earlier(b, a)
}
