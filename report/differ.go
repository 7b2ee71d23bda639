package report

import (
	"math"
	"slices"

	"github.com/etcdlab/etcdlab/report/internal/stats"
)

// Differ reports whether two sets of samples differ beyond the noise, so that one of them may be
// called the better. Fewer than three samples on either side say too little about the noise, and
// medians within 5% of each other are as close as two runs of the same thing; neither differs.
func Differ(a, b []float64) bool {
	if min(len(a), len(b)) < 3 {
		return false
	}
	medianA, medianB := Median.Of(a), Median.Of(b)
	if math.Abs(medianA-medianB) <= 0.05*max(math.Abs(medianA), math.Abs(medianB)) {
		return false
	}
	// A test of ranks can never be significant with three samples a side. So the sets also differ
	// if the gap between them is wider than either set, which chance does about once in a hundred.
	gap := max(slices.Min(a)-slices.Max(b), slices.Min(b)-slices.Max(a))
	widest := max(slices.Max(a)-slices.Min(a), slices.Max(b)-slices.Min(b))
	return gap > widest || stats.PValue(a, b) <= 0.05
}
