package check

import (
	"strings"
	"testing"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

func TestControlRunsEveryTime(t *testing.T) {
	t.Parallel()
	file := runnertest.Run(t, labtest.Shared(), New(subject.BuiltIn()), "--subject=queue", "--traps=nested-name,give-up")
	runnertest.ExpectOutcome(t, file, report.AsExpected)
	if len(file.Results) != 2 || len(file.Results[0].Checks) != 2 || file.Results[0].Params["trap"] != "" {
		t.Fatalf("want one result for queue and one for the control: %+v", file.Results)
	}
	runnertest.ExpectCheck(t, file.Results[1], "contend", report.Violated)
}

func TestCheckRefusesWhatWouldProveNothing(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"--subject=cas --traps=zombie":            "applies to cas",
		"--subject=queue --traps=contend,vacancy": "vacancy applies to none",
		"--traps=mixed":                           "needs two locks",
		"--subject=wrap":                          "needs a command",
		"--soak=2s":                               "proves nothing",
		"--soak=0s":                               "above zero",
		"--soak=30s --traps=crash":                "instead of",
		"--soak=30s --subject=discovery":          "only locks and elections",
		"--replay=holder":                         "needs the subject",
		"--replay=holder --search=1m":             "instead of",
	} {
		_, err := runnertest.Plan(t, New(subject.BuiltIn()), lab.Config{}, strings.Fields(args)...)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestSomebodysMembersAreNeverStruck(t *testing.T) {
	t.Parallel()
	theirs := lab.Config{Endpoints: []string{"127.0.0.1:1"}}
	for args, refused := range map[string]bool{"": false, "--soak=30s": false, "--traps=silent-member": true, "--traps=compacted": true, "--traps=restore": true} {
		study, err := runnertest.Plan(t, New(subject.BuiltIn()), theirs, strings.Fields(args)...)
		if err == nil {
			err = study.Check(theirs)
		}
		if (err != nil) != refused {
			t.Errorf("%q: got %v", args, err)
		}
	}
}
