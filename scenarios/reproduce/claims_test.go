package reproduce

import (
	"testing"

	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"
)

func TestNoClaimIsReproducedWithoutFigures(t *testing.T) {
	for _, claim := range articleClaims(nil) {
		if claim.Verdict != report.Unknown {
			t.Errorf("%q is %s", claim.Statement, claim.Verdict)
		}
	}
}

func TestEveryClaimCanDiffer(t *testing.T) {
	contrary := func(scenario string, params report.Params, figure float64, verdict report.Verdict) report.Result {
		result := runner.NewResult(scenario, params)
		for _, name := range []string{"requests", "wait_p99", "elapsed", "takeover", "failover"} {
			result.Metrics[name] = report.Metric{Samples: []float64{figure}}
		}
		for _, name := range []string{"mutual_exclusion", "fifo", "no_lost_update", "successor_order"} {
			result.Checks[name] = report.Check{Observed: verdict}
		}
		return result
	}
	for _, claim := range articleClaims([]report.Result{
		contrary("locks", report.Params{"lock": "cas"}, 1, report.Held),
		contrary("locks", report.Params{"lock": "mutex"}, 2100, report.Violated),
		contrary("crash", report.Params{"phase": "renewal"}, 3, report.Held),
		contrary("fencing", report.Params{"fencing": "off", "order": "late"}, 0, report.Held),
		contrary("fencing", report.Params{"fencing": "writes", "order": "late"}, 0, report.Violated),
		contrary("failover", report.Params{"fault": "crash", "ttl": "2s", "phase": "renewal"}, 1, report.Held),
		contrary("failover", report.Params{"fault": "crash", "ttl": "5s", "phase": "renewal"}, 6, report.Held),
		contrary("failover", report.Params{"fault": "resign"}, 2, report.Violated),
	}) {
		if claim.Verdict != report.Violated {
			t.Errorf("%q is %s", claim.Statement, claim.Verdict)
		}
	}
}

func TestResignationIsJudgedApartFromHiccups(t *testing.T) {
	for _, test := range []struct {
		seconds []float64
		want    report.Verdict
	}{
		{[]float64{0.004, 0.3, 0.4}, report.Held},
		{[]float64{0.3, 0.3, 0.4}, report.Violated},
		{[]float64{0.004, 1.5, 2}, report.Violated},
	} {
		result := runner.NewResult("failover", nil)
		result.Metrics["failover"] = report.Metric{Samples: test.seconds}
		if got := resignClaim([]report.Result{result}).Verdict; got != test.want {
			t.Errorf("%v is %s, want %s", test.seconds, got, test.want)
		}
	}
}
