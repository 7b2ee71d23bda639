package scenarios

import (
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"
)

// Reproduce is the article's experiments with its parameters, held against its figures. Faults
// strike at both phases: the article's figures lie near the worst one, and production sees the other.
func Reproduce(lockTrials, faultTrials int) (runner.Study, error) {
	contention, crash, failover := newLocks(), newCrash(), newFailover()
	contention.locks = []subjectName{"cas", "queue", "mutex"}
	crash.phases = []phase{randomPhase, renewalPhase}
	failover.phases = crash.phases

	study := runner.Study{Interpret: func(file *report.File) {
		citeArticle(file.Results)
		file.Claims = articleClaims(file.Results)
	}}
	for _, part := range []struct {
		planner interface {
			Plan(int) (runner.Plan, error)
		}
		trials int
		remark string
	}{
		{contention, lockTrials, "The article gives neither its hold time nor its back-off, so those are our own."},
		{crash, faultTrials, "The article does not give its TTL; its times fit 2 s."},
		{newFencing(), faultTrials, "The article tried the late order only."},
		{failover, faultTrials, "The article rounds its times to 10 ms."},
	} {
		plan, err := part.planner.Plan(part.trials)
		if err != nil {
			return runner.Study{}, err
		}
		plan.Section.About += " " + part.remark
		study.Plans = append(study.Plans, plan)
	}
	return study, nil
}
