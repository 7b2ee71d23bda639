package report

import "slices"

// WorkerShare is what one worker did in a run from many hosts, over all of a case's trials.
type WorkerShare struct {
	// Worker counts from 1, as messages do.
	Worker     int    `json:"worker"`
	Host       string `json:"host"`
	Operations int64  `json:"operations"`
	// Elapsed is how long the worker took. Waited is the sum of its operations' waits or latencies,
	// and Longest is the longest of them. All are in seconds.
	Elapsed float64 `json:"elapsed"`
	Waited  float64 `json:"waited"`
	Longest float64 `json:"longest"`
}

// mergeShares adds up what the same worker did in different trials.
func mergeShares(first, second []WorkerShare) (merged []WorkerShare) {
	all := slices.Concat(first, second)
	slices.SortStableFunc(all, func(a, b WorkerShare) int { return a.Worker - b.Worker })
	for _, share := range all {
		if n := len(merged); n > 0 && merged[n-1].Worker == share.Worker {
			sum := &merged[n-1]
			sum.Operations += share.Operations
			sum.Elapsed += share.Elapsed
			sum.Waited += share.Waited
			sum.Longest = max(sum.Longest, share.Longest)
		} else {
			merged = append(merged, share)
		}
	}
	return merged
}
