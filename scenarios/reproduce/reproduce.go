// Package reproduce runs the article's experiments, and judges its claims.
package reproduce

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/scenarios/benchfailover"
	"github.com/etcdlab/etcdlab/scenarios/benchlocks"
)

// Article names and credits the source of the experiments.
const Article = `"etcd 事务 Txn 与 Leader 选举" (etcd transactions and leader election), no. 43 of the microservices series on bigywater.tech`

// articleTTL is the shortest that the article uses.
const articleTTL = 2 * time.Second

// Study is the article's experiments with its parameters, compared with its figures. Faults
// strike at both phases: the article's figures lie near the worst one, and production sees the other.
func Study(ctx context.Context, setup runner.Setup, catalogue subject.Catalogue, lockTrials int) (runner.Study, error) {
	shortest, err := bench.ShortestTTL(ctx, setup)
	if err != nil {
		return runner.Study{}, err
	}
	if shortest > articleTTL {
		return runner.Study{}, fmt.Errorf("the article uses a TTL of %v, but this etcd's election timeout allows none below %v; "+
			"use etcd's default timers, or run bench crash and bench failover, which take any TTL", articleTTL, shortest)
	}
	study := runner.Study{Interpret: func(file *report.File) {
		citeArticle(file.Results)
		file.Claims = articleClaims(file.Results)
		for i := range file.Sections { // The claims are the answer, and the sections only support it.
			section := &file.Sections[i]
			section.Conclusion, section.Answer = section.Answer, ""
		}
		file.Source = "the article " + Article
	}}
	for n, chapter := range chapters {
		setup := setup
		if chapter.Name == benchlocks.Command.Name {
			setup.Trials = lockTrials
		}
		experiment, err := chapter.Configure(catalogue, chapter.flags...)
		if err != nil {
			return runner.Study{}, err
		}
		partial, err := experiment.Study(ctx, setup)
		if err != nil {
			return runner.Study{}, err
		}
		plan := partial.Plans[0]
		plan.Section.Title, plan.Answer = fmt.Sprintf("%d. %s", n+1, chapter.question), chapter.conclude
		plan.Section.About += " " + chapter.remark
		if chapter.Name == benchfailover.Command.Name {
			plan.Section.Tables = byPhase(plan)
		}
		for i, c := range plan.Cases {
			if c.Params["fault"] == benchfailover.Resign.String() {
				plan.Cases[i] = repeatedIfStalled(c)
			}
		}
		study.Plans = append(study.Plans, plan)
	}
	return study, nil
}

// byPhase parts a table that is too long for a summary. The phase that the article measured comes first.
func byPhase(plan runner.Plan) []report.Table {
	atRenewal, atRandom := plan.Section.Tables[0], plan.Section.Tables[0]
	atRenewal.Title, atRandom.Title = "Just after a renewal, as in the article", "At a random moment, as in production"
	for _, c := range plan.Cases {
		if c.Params["phase"] == string(bench.AtRenewal) {
			atRenewal.Only = append(atRenewal.Only, c.Params)
		} else {
			atRandom.Only = append(atRandom.Only, c.Params)
		}
	}
	return []report.Table{atRenewal, atRandom}
}

// repeatedIfStalled is for a time of milliseconds that decides a claim. A benchmark keeps a stall of
// etcd in its figures, but one stall holds up all the trials that run side by side, and would refute the claim.
func repeatedIfStalled(c runner.Case) runner.Case {
	run := c.Run
	c.Run = func(ctx context.Context, t *runner.Trial) error { return cmp.Or(run(ctx, t), t.Stalled()) }
	return c
}
