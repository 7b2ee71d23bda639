package main

import (
	"os/exec"
	"testing"

	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/report"
)

func ourWrapper(name string) string {
	return "'" + programFor(nil) + "' lock --endpoints {endpoints} --ttl {ttl} " + name + " --"
}

// expectVerdicts runs check, and looks at what it found for the first wrapper.
func expectVerdicts(t *testing.T, code exitCode, want map[string]report.Verdict, args ...string) {
	t.Helper()
	result := checked(t, code, args...)[0]
	for trap, verdict := range want {
		if got := result.Checks[trap]; got.Observed != verdict {
			t.Errorf("%s: got %+v, want %s", trap, got, verdict)
		}
	}
}

func TestOurOwnWrapperHolds(t *testing.T) {
	skipIfShort(t, "waits for several TTLs")
	t.Parallel()
	expectVerdicts(t, exitOK, map[string]report.Verdict{"contend": report.Held, "long-hold": report.Held, "crash": report.Held, "pause": report.Held, "stale-release": report.Held},
		"--wrap", ourWrapper("{name}"), "--token-env=ETCDLAB_TOKEN", "--traps=contend,long-hold,crash,pause,stale-release")
}

func TestWrapperThatLocksNothingIsCaught(t *testing.T) {
	skipIfShort(t, "waits for several TTLs")
	t.Parallel()
	expectVerdicts(t, exitFinding, map[string]report.Verdict{
		"contend": report.Violated, "long-hold": report.Violated, "crash": report.Violated, "pause": report.Violated, "cut-off": report.Violated,
		"stale-release": report.Violated,
	}, "--wrap=env", "--traps=contend,long-hold,crash,pause,cut-off,stale-release")
}

func TestWrapperThatLocksNothingAndStartsSlowlyIsCaught(t *testing.T) {
	t.Parallel()
	// It is quick in the rehearsal, and as the holder of either variant, and slow as a waiter.
	slow := `sh -c 'mkdir "$0/$(echo "$1" | tr / _)" 2>/dev/null || sleep 1; shift; exec "$@"' '` + t.TempDir() + `' {name}`
	expectVerdicts(t, exitFinding, map[string]report.Verdict{"crash": report.Violated}, "--wrap", slow, "--traps=crash")
}

func TestOurOwnWrapperStopsItsJobInTimeAndOutlivesFaults(t *testing.T) {
	skipIfShort(t, "starts a hundred processes")
	expectVerdicts(t, exitOK, map[string]report.Verdict{"cut-off": report.Held, "short-outage": report.Held, "dead-connection": report.Held, "proxy": report.Held},
		"--wrap", ourWrapper("{name}"), "--traps=cut-off,short-outage,dead-connection,proxy")
}

func TestMissingTokenViolatesPauseAndOtherKeysViolateMixed(t *testing.T) {
	skipIfShort(t, "waits for several TTLs")
	t.Parallel()
	expectVerdicts(t, exitFinding, map[string]report.Verdict{"pause": report.Violated}, "--wrap", ourWrapper("{name}"), "--traps=pause")
	expectVerdicts(t, exitFinding, map[string]report.Verdict{"mixed": report.Violated},
		"--wrap", ourWrapper("{name}"), "--wrap", ourWrapper("{name}-other"), "--traps=mixed")
}

func TestEtcdctlExcludesOurWrapperButLetsItsJobOutliveIt(t *testing.T) {
	skipIfShort(t, "waits for several TTLs")
	t.Parallel()
	program, err := exec.LookPath(labtest.OlderEtcd(t) + "ctl")
	must.Have(t, err == nil, "etcdctl beside the older etcd")
	etcdctl := "'" + program + "' --endpoints={endpoints} lock --ttl {ttl} {name} --"
	expectVerdicts(t, exitFinding, map[string]report.Verdict{"mixed": report.Held, "crash": report.Violated},
		"--wrap", etcdctl, "--wrap", ourWrapper("{name}"), "--traps=mixed,crash")
}

func TestWrapperThatNeverRunsItsJobShowsItsOwnWords(t *testing.T) {
	t.Parallel()
	start(t, "check", "--wrap", `sh -c 'echo no such library >&2'`).expect(exitInconclusive, "without running the job", "no such library")
}
