// Package stats has the statistics that assume nothing about how samples are distributed.
package stats

import (
	"slices"

	"golang.org/x/perf/benchmath"
)

// MedianInterval returns a range that holds the true median with 95% confidence. It needs six samples.
func MedianInterval(samples []float64) (low, high float64) {
	summary := benchmath.AssumeNothing.Summary(sorted(samples), 0.95)
	return summary.Lo, summary.Hi
}

// PValue is the two-sided p-value of a Mann-Whitney U test. It is 1 when all samples are equal.
func PValue(first, second []float64) float64 {
	a, b := sorted(first), sorted(second)
	// With ties, benchmath's exact test is right only if the sample that ranks lower comes first.
	if wins(a, b) > wins(b, a) {
		a, b = b, a
	}
	return min(1, benchmath.AssumeNothing.Compare(a, b).P)
}

func sorted(samples []float64) *benchmath.Sample {
	return benchmath.NewSample(slices.Clone(samples), &benchmath.DefaultThresholds)
}

// wins counts the pairs in which a has the greater value.
func wins(a, b *benchmath.Sample) (count int) {
	for _, value := range a.Values {
		lesser, _ := slices.BinarySearch(b.Values, value)
		count += lesser
	}
	return count
}
