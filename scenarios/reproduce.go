package scenarios

import (
	"context"
	"fmt"
	"time"

	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/succession"
	"github.com/etcdlab/etcdlab/report"
)

// Article names and credits the source of the experiments.
const Article = `"etcd 事务 Txn 与 Leader 选举" (etcd transactions and leader election), no. 43 of the microservices series on bigywater.tech`

// articleTTL is the shortest that the article uses.
const articleTTL = 2 * time.Second

// Reproduce is the article's experiments with its parameters, compared with its figures. Faults
// strike at both phases: the article's figures lie near the worst one, and production sees the other.
func Reproduce(ctx context.Context, setup runner.Setup, catalogue subject.Catalogue, lockTrials int) (runner.Study, error) {
	shortest, err := shortestTTL(ctx, setup)
	if err != nil {
		return runner.Study{}, err
	}
	if shortest > articleTTL {
		return runner.Study{}, fmt.Errorf("the article uses a TTL of %v, but this etcd's election timeout allows none below %v; "+
			"use etcd's default timers, or run bench crash and bench failover, which take any TTL", articleTTL, shortest)
	}
	crash, failover := newCrash(catalogue), newFailover(catalogue)
	crash.phases = []succession.Phase{succession.AtRandom, succession.AtRenewal}
	failover.phases = crash.phases

	study := runner.Study{Interpret: func(file *report.File) {
		citeArticle(file.Results)
		file.Claims = articleClaims(file.Results)
		for i := range file.Sections { // The claims are the answer, and the sections only support it.
			section := &file.Sections[i]
			section.Conclusion, section.Answer = section.Answer, ""
		}
		if len(file.Sections) > 0 {
			file.Sections[0].About = "The article is " + Article + ". " + file.Sections[0].About
		}
	}}
	for _, part := range []struct {
		runner.Experiment
		trials int
		remark string
	}{
		{newLocks(catalogue, "cas", "queue", "mutex"), lockTrials, "The article gives neither its hold time nor its back-off, so those are our own."},
		{crash, setup.Trials, "The article does not give its TTL; its times fit 2 s."},
		{newFencing(catalogue), setup.Trials, "The article tried the late order only."},
		{failover, setup.Trials, "The article rounds its times to 10 ms."},
	} {
		setup.Trials = part.trials
		partial, err := part.Study(ctx, setup)
		if err != nil {
			return runner.Study{}, err
		}
		plan := partial.Plans[0]
		plan.Section.About += " " + part.remark
		study.Plans = append(study.Plans, plan)
	}
	return study, nil
}
