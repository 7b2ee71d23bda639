package benchfailover

import (
	"strings"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

// ReapFlag adds --reap.
func ReapFlag(flags *pflag.FlagSet, into *bool) {
	flags.BoolVar(into, "reap", false, "run each case again with a reaper beside the holder; a driver finds its folder in "+subject.LeaseDirVariable)
}

// BesideReaped returns the subjects, and with reap each of them again, with a reaper.
func BesideReaped(subjects []subject.Subject, reap bool) (all []subject.Subject) {
	for _, s := range subjects {
		if all = append(all, s); reap {
			s.Reaped = true
			all = append(all, s)
		}
	}
	return all
}

// SplitReaped returns the results that had no reaper, and a sentence about the crashes among the others.
// That keeps the subjects apart, since only one that writes lease files gains from a reaper.
func SplitReaped(results []report.Result, subjectParam, metric string) (unreaped []report.Result, sentence string) {
	var crashes []report.Result
	for _, result := range results {
		if fault := result.Params["fault"]; result.Params["reap"] == "" {
			unreaped = append(unreaped, result)
		} else if fault == "" || fault == Crash.String() {
			crashes = append(crashes, result)
		}
	}
	var times []string
	for _, name := range bench.NamesOf(crashes, subjectParam, nil) {
		times = append(times, bench.Extent(report.Seconds, bench.Pool(bench.Where(crashes, subjectParam, name), metric))+" for "+name)
	}
	if len(times) == 0 {
		return unreaped, ""
	}
	return unreaped, " With a reaper, a crash cost " + strings.Join(times, ", and ") + "."
}
