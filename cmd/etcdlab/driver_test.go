package main

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/etcdlab/etcdlab/driver"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/session"
)

// asDriver, as the first argument, makes the test binary a driver around a built-in lock.
const asDriver = "as-driver"

func ourDriver(lock string) string {
	return "'" + must.Get(os.Executable()) + "' " + asDriver + " " + lock + " {endpoints} {ttl}"
}

func serveDriver(lock, endpoints, ttl string) error {
	s := subject.BuiltIn().Named(lock)
	client := must.Get(clientv3.New(clientv3.Config{
		Endpoints: strings.Split(endpoints, ","), Username: os.Getenv("ETCDCTL_USER"), Password: os.Getenv("ETCDCTL_PASSWORD"), Logger: zap.NewNop(),
	}))
	via := subject.Connection{Client: client, Keeper: session.NewKeeper(client)}
	opened := must.Get(s.Form.(subject.Library)(context.Background(), via, subject.Params{TTL: must.Get(time.ParseDuration(ttl + "s"))}))
	return driver.Serve(driver.Lock{
		Name: lock + "-driver", Abilities: append(s.Abilities, driver.Login),
		Acquire: func(ctx context.Context, name string) (driver.Held, error) {
			held, err := opened.Acquire(ctx, name)
			if err != nil {
				return driver.Held{}, err
			}
			return driver.Held{Token: int64(held.Token()), Lost: held.Context().Done(), Release: held.Release}, nil
		},
	})
}

func checked(t *testing.T, code exitCode, args ...string) []report.Result {
	t.Helper()
	return start(t, append([]string{"check", "--format=json", "--ttl=3", "--search=0"}, args...)...).results(code)
}

func TestDriverWithNoAbilitiesIsToldWhatToAdd(t *testing.T) {
	t.Parallel()
	minimal := `sh -c 'echo ready minimal; while read verb id name; do echo "got $verb" >&2; echo ${verb}d $id; done' {endpoints} {ttl}`
	result := checked(t, exitFinding, "--driver", minimal, "--traps=contend,give-up,shared-session,zombie", "--subject=queue")[0]
	contend := result.Checks["contend"]
	if contend.Observed != report.Violated || !slices.Contains(contend.Log, "A: got acquire") || !strings.Contains(contend.Repeat, "--driver 'sh -c") {
		t.Errorf("contend: %+v", contend)
	}
	for trap, ability := range map[string]string{"give-up": `"cancel"`, "shared-session": `"concurrent"`, "zombie": `"fifo"`} {
		if !strings.Contains(result.LeftOut[trap], ability) {
			t.Errorf("%s is left out with %q", trap, result.LeftOut[trap])
		}
	}
}

func TestDriverThatExitsDuringATrapIsQuoted(t *testing.T) {
	t.Parallel()
	fragile := `sh -c 'echo ready fragile; [ $1 = 60 ] || { echo "no such TTL" >&2; exit 7; }; while read v id n; do echo ${v}d $id; done' {endpoints} {ttl}`
	start(t, "check", "--driver", fragile, "--traps=crash").expect(exitInconclusive, "exited with status 7", "no such TTL")
}

func TestDriversGetTheVerdictsOfTheLocksThatTheyServe(t *testing.T) {
	skipIfShort(t, "runs most of the matrix")
	results := checked(t, exitFinding, "--driver", ourDriver("queue"), "--driver", ourDriver("mutex"), "--subject=queue,mutex")
	for i, driven := range results[:2] {
		if driven.Checks["mixed"].Observed != report.Held || len(driven.Checks) != len(results[i+2].Checks)+1 {
			t.Errorf("%s: mixed is %+v, and left out are %q", driven.Params, driven.Checks["mixed"], driven.LeftOut)
		}
		for trap, linked := range results[i+2].Checks {
			if driven.Checks[trap].Observed != linked.Observed {
				t.Errorf("%s: %s is %+v, but linked in %+v", driven.Params, trap, driven.Checks[trap], linked)
			}
		}
	}
}

func TestEachFlawOfAPollingScriptIsCaughtByItsTrap(t *testing.T) {
	skipIfShort(t, "starts many interpreters")
	t.Parallel()
	for flaw, trap := range map[string]string{
		"look-then-put": "contend", "no-renewal": "long-hold", "no-lease": "crash", "constant-token": "pause", "plain-delete": "stale-release",
	} {
		result := checked(t, exitFinding, "--driver", "python3 -B testdata/flawed_driver.py "+flaw+" {endpoints} {ttl}", "--traps", trap)[0]
		if result.Checks[trap].Observed != report.Violated {
			t.Errorf("%s: %+v", flaw, result)
		}
	}
}

func TestSoundLockIsNotAccusedWhenItsDriverStopsReading(t *testing.T) {
	skipIfShort(t, "waits out a time limit")
	t.Parallel()
	// After the rehearsals, whose TTL is 60 s, only its first line gets through.
	deaf := `sh -c '[ $4 = 60 ] && exec "$0" "$@"; { read line; echo "$line"; sleep 600; } | "$0" "$@"' ` + ourDriver("queue")
	p := start(t, "check", "--driver", deaf, "--traps=long-hold", "--ttl=3").expect(exitInconclusive, "has stopped reading its input")
	if strings.Contains(p.stdout.String(), "FAIL") {
		t.Errorf("got:\n%s", &p.stdout)
	}
}
