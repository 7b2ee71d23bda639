package scenarios

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/etcdlab/etcdlab/report"
)

// conclude lets the scenario sum up only results that are whole and as expected, so that its
// sentence cannot vouch for something that failed.
func conclude(plan *Plan, results []report.Result, whole bool) string {
	worst := slices.MaxFunc(results, func(a, b report.Result) int { return cmp.Compare(a.Outcome(), b.Outcome()) })
	switch {
	case worst.Outcome() == report.AsExpected && whole:
		return plan.Conclude(results)
	case worst.Outcome() == report.Finding:
		return fmt.Sprintf("Failed: %s violated %s.", worst.Params, failedChecks(worst))
	default:
		return "Inconclusive: not every case could be measured and judged."
	}
}

// failedChecks names the checks of a result that are findings.
func failedChecks(result report.Result) string {
	names := slices.Sorted(maps.Keys(result.Checks))
	return join(slices.DeleteFunc(names, func(name string) bool { return result.Checks[name].Outcome() != report.Finding }), ", ")
}
