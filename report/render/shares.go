package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/etcdlab/etcdlab/report"
)

// shownWorkers keeps the table of a large run short. The result file has them all.
const shownWorkers = 10

// shares shows what each worker did, with the slowest first, so that a slow host stands out.
func (c cases) shares() grid {
	g := c.keyed("Each worker's share")
	g.Keys++
	g.Columns = append(g.Columns, gridColumn{Heading: "worker"}, gridColumn{Heading: "host"})
	for _, heading := range []string{"done", "share", "rate", "mean", "max"} {
		g.Columns = append(g.Columns, gridColumn{Heading: heading, Numeric: true})
	}
	g.Legend = []detail{{Name: "mean, max", Text: "These are the waits or latencies of the worker's own operations, in all trials. The slowest worker comes first."}}
	mean := func(w report.WorkerShare) float64 { return w.Waited / float64(w.Operations) }
	for _, result := range c.results {
		var total float64
		for _, w := range result.Workers {
			total += float64(w.Operations)
		}
		// A worker that finished nothing has no mean, and is the slowest of all.
		sorted := slices.SortedStableFunc(slices.Values(result.Workers), func(a, b report.WorkerShare) int { return cmp.Compare(-mean(a), -mean(b)) })
		if len(sorted) > shownWorkers {
			sorted = slices.Delete(sorted, shownWorkers-1, len(sorted)-1)
			g.Title = fmt.Sprintf("The shares of the %d slowest workers, and of the fastest", shownWorkers-1)
		}
		for _, w := range sorted {
			done := float64(w.Operations)
			g.Rows = append(g.Rows, row{Cells: append(c.keys(result), []cell{
				{Text: strconv.Itoa(w.Worker)}, {Text: w.Host}, {Text: report.Count.Format(done)}, {Text: report.Share.Format(done / total)},
				{Text: report.PerSecond.Format(done / w.Elapsed)}, {Text: report.Seconds.Format(mean(w))}, {Text: report.Seconds.Format(w.Longest)},
			}...)})
		}
	}
	return g
}
