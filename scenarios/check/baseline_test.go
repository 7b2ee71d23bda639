package check

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/internal/subject/subjecttest"
	"github.com/etcdlab/etcdlab/report"
)

func TestOnlyAFailureThatTheBaselineLacksIsAFinding(t *testing.T) {
	t.Parallel()
	for name, known := range map[string]string{"a trap": "--traps=pause", "a schedule": "--replay=again"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run := func(want report.Outcome, args ...string) report.File {
				file := runnertest.Run(t, labtest.Shared(), New(subjecttest.Catalogue()), append(args, "--subject=tokenless")...)
				runnertest.ExpectOutcome(t, file, want)
				return file
			}
			file, path := run(report.Finding, known), filepath.Join(t.TempDir(), "baseline.json")
			must.Do(report.Save(path, file))
			run(report.AsExpected, known, "--baseline", path)

			if _, err := runnertest.Plan(t, New(subjecttest.Catalogue()), lab.Config{}, "--subject=queue", "--baseline", path); err == nil || !strings.Contains(err.Error(), "not a run of check on queue") {
				t.Errorf("another subject's baseline gave %v", err)
			}
			for name, check := range file.Results[0].Checks {
				check.Severity = report.Liveness
				file.Results[0].Checks[name] = check
			}
			must.Do(report.Save(path, file))
			run(report.Finding, known, "--baseline", path) // It does more harm than it did then.
		})
	}
}
