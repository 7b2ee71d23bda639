package reproduce

import (
	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/subject/counter"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/scenarios/benchfailover"
	"github.com/etcdlab/etcdlab/scenarios/benchfencing"
)

// citation is one row of the article's figures, with the case of ours that is most like it. Its
// recipes were modelled on etcd's own, and its faults struck close to a renewal.
type citation struct {
	scenario string
	params   report.Params
	figures  map[string][]float64
}

var (
	articleCAS = citation{"locks", report.Params{"lock": "cas"}, map[string][]float64{
		"max_holders": {1}, "elapsed": {4.4}, "requests": {3807}, "wait_p50": {0.157}, "wait_p99": {0.936},
	}}
	articleQueue = citation{"locks", report.Params{"lock": "mutex"}, map[string][]float64{
		"max_holders": {1}, "elapsed": {3.5}, "requests": {1798}, "wait_p50": {0.210}, "wait_p99": {0.263}, "fifo_share": {1},
	}}
	articleCrash = citation{"crash", report.Params{"lock": "mutex", "phase": "renewal"}, map[string][]float64{
		"takeover": {2.51, 2.54, 2.42},
	}}
	articleUnfenced = fencingCitation(counter.Unfenced, 1)
	articleFenced   = fencingCitation(counter.FencedWrites, 0)
	articleCrash2s  = failoverCitation(benchfailover.Crash, "2s", 1.92, 2.13, 2.20)
	articleCrash5s  = failoverCitation(benchfailover.Crash, "5s", 5.09, 5.16, 5.21)
	articleResign2s = failoverCitation(benchfailover.Resign, "2s", 0.01, 0.01, 0.01)
	articleResign5s = failoverCitation(benchfailover.Resign, "5s", 0, 0, 0.01)
)

// fencingCitation is of a single run, in which the stale write was accepted or refused.
func fencingCitation(mode counter.Fencing, lostUpdates float64) citation {
	return citation{
		"fencing", report.Params{"fencing": string(mode), "order": string(benchfencing.Late)},
		map[string][]float64{"lost_updates": {lostUpdates}},
	}
}

func failoverCitation(fault benchfailover.Fault, ttl string, seconds ...float64) citation {
	return citation{
		"failover", report.Params{"election": "stock", "fault": fault.String(), "ttl": ttl, "phase": "renewal"},
		map[string][]float64{"failover": seconds},
	}
}

// citeArticle puts the article's figures beside ours.
func citeArticle(results []report.Result) {
	for _, c := range []citation{articleCAS, articleQueue, articleCrash, articleUnfenced, articleFenced, articleCrash2s, articleCrash5s, articleResign2s, articleResign5s} {
		for _, result := range bench.Matching(results, c.scenario, c.params) {
			for name, samples := range c.figures {
				if m, measured := result.Metrics[name]; measured {
					m.Published = &report.Published{Source: "article", Samples: samples}
					result.Metrics[name] = m
				}
			}
		}
	}
}
