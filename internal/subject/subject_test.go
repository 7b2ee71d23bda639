package subject_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/subject/subjecttest"
)

func TestMain(m *testing.M) { subjecttest.Main(m) }

var patient = subject.Params{TTL: time.Minute}

func TestVictimHoldsUntilItIsKilledAndItsLeaseGoesWithTheSandbox(t *testing.T) {
	t.Parallel()
	ctx, sandbox, queue := labtest.Context(t), labtest.Sandbox(t), subject.BuiltIn().Named("queue")
	name := sandbox.Prefix + "lock"
	victim := must.Get(queue.Open(ctx, sandbox, subject.Options{Params: patient, Victim: true}))
	hold := must.Get(victim.Acquire(ctx, name))
	waiting := must.Get(queue.Open(ctx, sandbox, subject.Options{Params: patient})).Begin(ctx, name)
	if err := waiting.AwaitAsked(ctx); err != nil || hold.Joined == 0 || waiting.Joined() <= hold.Joined {
		t.Fatalf("joined at %d and %d: %v", hold.Joined, waiting.Joined(), err)
	}
	if !must.Get(hold.HeldAfter(ctx, clock.Now())) {
		t.Error("a healthy victim was not seen to hold")
	}
	must.Get(victim.Freeze())
	must.Get(victim.Thaw())
	must.Get(victim.Kill())
	if must.Get(hold.HeldAfter(ctx, clock.Now())) || sandbox.Context().Err() != nil {
		t.Errorf("a dead victim holds, or failed its trial: %v", context.Cause(sandbox.Context()))
	}
	if _, err := victim.Freeze(); err == nil {
		t.Error("a fault that missed was no error")
	}
	if err := sandbox.Close(); err != nil {
		t.Fatal(err)
	}
	if left := must.Get(labtest.Client(t, labtest.Sandbox(t)).TimeToLive(ctx, victim.Lease())); victim.Lease() == 0 || left.TTL >= 0 {
		t.Errorf("lease %x has %d s left", victim.Lease(), left.TTL)
	}
}

func TestVictimIsToldOfALossAndObeysCancel(t *testing.T) {
	t.Parallel()
	ctx, sandbox, queue := labtest.Context(t), labtest.Sandbox(t), subject.BuiltIn().Named("queue")
	name, options := sandbox.Prefix+"lock", subject.Options{Params: subject.Params{TTL: 5 * time.Second}, Victim: true}
	victim := must.Get(queue.Open(ctx, sandbox, options))
	hold := must.Get(victim.Acquire(ctx, name))
	waiting, giveUp := context.WithCancel(ctx)
	call := must.Get(queue.Open(ctx, sandbox, options)).Begin(waiting, name)
	must.Do(call.AwaitAsked(ctx))
	giveUp()
	if must.Get(await.Receive(ctx, call.Done)); call.Err == nil {
		t.Error("a cancelled call entered")
	}
	must.Get(labtest.Client(t, sandbox).Revoke(ctx, victim.Lease()))
	must.Get(await.Receive(ctx, hold.Context().Done()))
}

func resolveDriver(t *testing.T, script string, args ...string) ([]subject.Subject, error) {
	selection, flags := subject.Select(subject.BuiltIn(), "queue"), pflag.NewFlagSet("", pflag.ContinueOnError)
	selection.Flags(flags, "lock", "")
	must.Do(flags.Parse(args))
	must.Do(flags.Set("driver", "sh -c '"+script+"' {endpoints} {ttl}"))
	return selection.Resolve(labtest.Context(t), runner.Setup{Lab: func() (*lab.Lab, error) { return labtest.Shared(), nil }})
}

func TestDriverGivesItsNameAndAbilities(t *testing.T) {
	t.Parallel()
	subjects := must.Get(resolveDriver(t, `printf "\357\273\277ready mine token telepathy\r\n"; `+obedient))
	if s := subjects[0]; len(subjects) != 1 || s.Name != "mine" || !s.Can(subject.Token) || s.Can(subject.Lost) || s.Can("telepathy") {
		t.Errorf("got %+v", subjects)
	}
}

func TestDriverThatMisbehavesIsQuoted(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]string{
		`echo no such module >&2; exit 4`:                          "status 4 before its input had ended; its log ends with:\nno such module",
		`echo hello; sleep 60`:                                     `said "hello"`,
		`echo acquired 1; sleep 60`:                                "has to come first",
		`echo ready x; read l; echo acquired 7; sleep 60`:          "answers nothing that it was asked",
		`echo ready x; read l; echo released 1; sleep 60`:          "answers nothing that it was asked",
		`echo ready x; read l; echo acquired 1 abc; sleep 60`:      "token",
		`echo ready x; read l; echo failed 1 no luck; sleep 60`:    `could not acquire a free lock: the subject answered "no luck"`,
		`echo ready x; yes ""`:                                     "floods its output",
		`echo ready x; read l; yes lost 1`:                         "floods its output",
		`echo ready x; cat /dev/zero`:                              "a line of more than",
		`echo ready x token; read l; echo acquired 1 -5; sleep 60`: `said "acquired 1 -5", but with the ability "token"`,
		`echo ready x token; read l; echo acquired 1; sleep 60`:    `said "acquired 1", but with the ability "token"`,
		`echo ready x; exec sleep 600 >&-`:                         "closed its standard output",
		`echo ready x; read l; sleep 600 & kill -9 $$`:             `ended by the signal "killed"`,
		`echo ready x; read l; sleep 600`:                          `did not answer "acquire"`,
		`trap "" TERM; sleep 600`:                                  `did not say "ready"`,
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			if strings.HasPrefix(want, "did not") && testing.Short() {
				t.Skip("waits out a time limit")
			}
			_, err := resolveDriver(t, script)
			if _, unmeasured := errors.AsType[runner.MeasureError](err); !unmeasured || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v", script, err)
			}
		})
	}
}

func TestWrapperThatIsOpenedTooLateFailsWithoutAPanic(t *testing.T) {
	t.Parallel()
	wrapper := must.Get(must.Get(subject.ParseWrapper("wrap", "env", "", 0)).Introduce(labtest.Context(t), labtest.Shared()))
	sandbox := labtest.Sandbox(t)
	sandbox.Fail(errors.New("interrupted"))
	if _, err := wrapper.Open(sandbox.Context(), sandbox, subject.Options{Params: patient}); err == nil {
		t.Error("it was opened in a sandbox that had ended")
	}
}

// obedient is a driver's loop that grants every request at once.
const obedient = `while read verb id name; do [ $verb = acquire ] && echo acquired $id $id || echo released $id; done`

func TestDriverThatStopsReadingFailsItsTrial(t *testing.T) {
	if testing.Short() {
		t.Skip("waits out a time limit")
	}
	t.Parallel()
	// It behaves in the rehearsals, whose TTL is 60 s.
	deaf := must.Get(resolveDriver(t, `echo ready deaf concurrent cancel; [ $1 = 60 ] || sleep 600; `+obedient))[0]
	ctx, sandbox := labtest.Context(t), labtest.Sandbox(t)
	client := must.Get(deaf.Open(ctx, sandbox, subject.Options{Params: subject.Params{TTL: 5 * time.Second}}))
	var calls []*subject.Call
	for range 200 { // These overfill the pipe.
		calls = append(calls, client.Begin(sandbox.Context(), sandbox.Prefix+strings.Repeat("x", 1000)))
	}
	for _, call := range calls {
		must.Get(await.Receive(ctx, call.Done))
	}
	if err := client.AwaitInputRead(sandbox.Context()); err == nil || !strings.Contains(err.Error(), "deaf has stopped reading its input") {
		t.Errorf("got %v", err)
	}
}

func TestDriverThatDiesHoldsNoLongerThoughItsChildKeepsItsOutputOpen(t *testing.T) {
	t.Parallel()
	mortal := must.Get(resolveDriver(t, `echo ready mortal; sleep 600 & [ $1 = 60 ] || { read l; echo acquired 1; read l; kill -9 $$; }; `+obedient))[0]
	ctx, sandbox := labtest.Context(t), labtest.Sandbox(t)
	client := must.Get(mortal.Open(ctx, sandbox, subject.Options{Params: subject.Params{TTL: 5 * time.Second}}))
	hold := must.Get(client.Acquire(ctx, sandbox.Prefix+"lock"))
	client.Begin(ctx, sandbox.Prefix+"other") // This line makes it die.
	must.Get(hold.AwaitEnd(ctx))
	if err := context.Cause(sandbox.Context()); err == nil || !strings.Contains(err.Error(), "mortal ended by the signal") {
		t.Errorf("got %v", err)
	}
}

func TestDriverNeverTakesTheNameOfABuiltInSubject(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"broken", "queue", "etcdlab"} {
		got := subject.Catalogue(must.Get(resolveDriver(t, "echo ready "+name+"; "+obedient, "--lock=queue"))).Names()
		if !slices.Equal(got, []string{name + "-driver", "queue"}) {
			t.Errorf("got %q", got)
		}
	}
}

func TestStartTimeoutBoundsTheStartOfDriversAndWrappers(t *testing.T) {
	t.Parallel()
	_, ofDriver := resolveDriver(t, "sleep 5; echo ready x; "+obedient, "--start-timeout=200ms")
	wrapper := must.Get(subject.ParseWrapper("wrap", `sh -c 'sleep 5; exec "$@"' sh`, "", subject.StartTimeout(200*time.Millisecond)))
	_, ofWrapper := wrapper.Introduce(labtest.Context(t), labtest.Shared())
	for _, err := range []error{ofDriver, ofWrapper} {
		if err == nil || !strings.Contains(err.Error(), "raise --start-timeout") {
			t.Errorf("got %v", err)
		}
	}
}

func TestDriverThatStartsSlowlyWorksWithStartTimeout(t *testing.T) {
	if testing.Short() {
		t.Skip("starts twice, for 11 s each")
	}
	t.Parallel()
	if slow := must.Get(resolveDriver(t, "sleep 11; echo ready slow; "+obedient, "--start-timeout=30s"))[0]; !slices.Contains(slow.Flags, "--start-timeout") {
		t.Errorf("the command that repeats a failure would have only %q", slow.Flags)
	}
}

func TestWrapperWithANegativeTokenIsAnError(t *testing.T) {
	t.Parallel()
	_, err := must.Get(subject.ParseWrapper("wrap", "env TOKEN=-3", "TOKEN", 0)).Introduce(labtest.Context(t), labtest.Shared())
	if err == nil || !strings.Contains(err.Error(), "no token above 0 in TOKEN") {
		t.Errorf("got %v", err)
	}
}
