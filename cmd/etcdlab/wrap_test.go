package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/etcdlab/etcdlab/report"
)

func ourWrapper(name string) string {
	return "'" + must(os.Executable()) + "' lock --endpoints {endpoints} --ttl {ttl} " + name + " --"
}

// expectVerdicts runs check, and looks at what it found for the first wrapper.
func expectVerdicts(t *testing.T, code exitCode, want map[string]report.Verdict, args ...string) {
	t.Helper()
	p := start(t, append([]string{"check", "--format=json", "--ttl=3"}, args...)...).expect(code)
	var file report.File
	if err := json.Unmarshal([]byte(p.stdout.String()), &file); err != nil {
		t.Fatal(err)
	}
	for trap, verdict := range want {
		if got := file.Results[0].Checks[trap]; got.Observed != verdict {
			t.Errorf("%s: got %+v, want %s", trap, got, verdict)
		}
	}
	if left := processes(func(c process) bool { return strings.Contains(c.command, p.temp) }); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestOurOwnWrapperHolds(t *testing.T) {
	t.Parallel()
	expectVerdicts(t, exitOK, map[string]report.Verdict{"contend": report.Held, "long-hold": report.Held, "crash": report.Held, "pause": report.Held},
		"--wrap", ourWrapper("{name}"), "--token-env="+tokenVariable, "--traps=contend,long-hold,crash,pause")
}

func TestWrapperThatLocksNothingIsCaught(t *testing.T) {
	t.Parallel()
	expectVerdicts(t, exitFinding, map[string]report.Verdict{
		"contend": report.Violated, "long-hold": report.Violated, "crash": report.Violated, "pause": report.Violated, "cut-off": report.Violated,
	}, "--wrap=env")
}

func TestMissingTokenViolatesPauseAndOtherKeysViolateMixed(t *testing.T) {
	t.Parallel()
	expectVerdicts(t, exitFinding, map[string]report.Verdict{"pause": report.Violated}, "--wrap", ourWrapper("{name}"), "--traps=pause")
	expectVerdicts(t, exitFinding, map[string]report.Verdict{"mixed": report.Violated},
		"--wrap", ourWrapper("{name}"), "--wrap", ourWrapper("{name}-other"), "--traps=mixed")
}

func TestEtcdctlExcludesOurWrapperButLetsItsJobOutliveIt(t *testing.T) {
	t.Parallel()
	etcdctl := "'" + otherEtcdProgram(t) + "ctl' --endpoints={endpoints} lock --ttl {ttl} {name} --"
	expectVerdicts(t, exitFinding, map[string]report.Verdict{"mixed": report.Held, "crash": report.Violated},
		"--wrap", etcdctl, "--wrap", ourWrapper("{name}"), "--traps=mixed,crash")
}

func TestWrapperThatNeverRunsItsJobShowsItsOwnWords(t *testing.T) {
	t.Parallel()
	start(t, "check", "--wrap", `sh -c 'echo no such library >&2'`).expect(exitInconclusive, "without running the job", "no such library")
}
