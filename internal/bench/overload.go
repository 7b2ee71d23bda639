package bench

import (
	"fmt"
	"slices"
	"time"

	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/load"
	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

// The fact "load" says what became of a fixed rate of arrivals.
const (
	Overloaded = "overloaded"
	KeptUp     = "kept up"
	TooShort   = "too short to tell"
)

// ShowOfferedRate adds what RecordBacklog records to a section. The first table says which cases were
// overloaded, since that changes what its waits mean.
func ShowOfferedRate(section *report.Section) {
	section.Tables[0].Columns = append(section.Tables[0].Columns, report.Column{Heading: "load", Fact: "load"})
	section.Tables = append(section.Tables, report.Table{Title: "Against the offered rate", Columns: []report.Column{
		{Heading: "behind at the end", Metric: "behind", Explain: "The last arrival that was served ended this long after it was due, not counting any hold."},
		{Heading: "unserved", Metric: "unserved", Stat: report.Max, Explain: "These arrivals were still waiting at the end. They count with their wait so far."},
	}})
}

// RecordBacklog says whether a load at a fixed rate was kept up with. Each of its operations waits
// for hold on purpose.
func RecordBacklog(t *runner.Trial, pace load.Pace, done load.Result, hold time.Duration) {
	if pace.Rate == 0 {
		return
	}
	span, behind := pace.DueAfter(done.Count-1), max(done.Behind-hold, 0)
	t.Measure(runner.Lower("behind", report.Seconds), behind.Seconds())
	t.Measure(runner.Lower("unserved", report.Count), float64(done.Unserved))
	// A lock that keeps up can still end one of etcd's 100 ms watch loops late.
	switch allowance := span/50 + 150*time.Millisecond + 3*t.Lab.Config().Conditions.Commit(); {
	case behind > allowance:
		t.Fact("load", Overloaded)
	case behind > span/20: // The allowance could hide a backlog.
		t.Fact("load", TooShort)
	default:
		t.Fact("load", KeptUp)
	}
}

// AnswerOverload names the cases, by a parameter, that were not seen to keep up with a fixed rate. It
// returns nothing if there are none.
func AnswerOverload(results []report.Result, param string) string {
	thatWere := func(load string) []string {
		return NamesOf(results, param, func(r report.Result) bool { return slices.Contains(r.Facts["load"], load) })
	}
	params, longer := results[0].Params, "--iterations"
	if behind := thatWere(Overloaded); len(behind) > 0 {
		return fmt.Sprintf("A rate of %s arrivals a second overloaded %s, so the waits grow for as long as the run lasts.", params["rate"], words.And(behind))
	}
	if params["duration"] != "" {
		longer = "--duration"
	}
	if unsure := thatWere(TooShort); len(unsure) > 0 {
		return fmt.Sprintf("The run was too short to tell whether %s kept up; raise %s.", words.And(unsure), longer)
	}
	return ""
}
