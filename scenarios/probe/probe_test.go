package probe

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/report"
)

func probedWith(shortest time.Duration) report.Result {
	return report.Result{Metrics: map[string]report.Metric{"shortest_ttl": {Samples: []float64{shortest.Seconds()}}}}
}

func TestTwinsElectionTimeoutIsNeverShorterThanTheClusters(t *testing.T) {
	for theirs := 500 * time.Millisecond; theirs <= lab.MaxElectionTimeout; theirs += 100 * time.Millisecond {
		shortest := lab.Conditions{ElectionTimeout: theirs}.ShortestTTL()
		flags := TwinFlags(probedWith(shortest), 1)
		twins := must.Get(time.ParseDuration(flags[slices.Index(flags, "--election-timeout")+1]))
		if above, _ := electionTimeouts(probedWith(shortest)); theirs <= above || twins < theirs || (lab.Conditions{ElectionTimeout: twins}).ShortestTTL() != shortest {
			t.Errorf("%v is said to be above %v, and its twin has %v", theirs, above, twins)
		}
	}
}

func TestAnswerGivesTheRangeOfElectionTimeouts(t *testing.T) {
	if answer := answerProbe([]report.Result{probedWith(4 * time.Second)}); !strings.Contains(answer, "above 2s and at most 2.7s") {
		t.Error(answer)
	}
}
