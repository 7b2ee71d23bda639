package subject_test

import (
	"context"
	"errors"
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

func resolveDriver(t *testing.T, script string) ([]subject.Subject, error) {
	selection, flags := subject.Select(subject.BuiltIn(), "queue"), pflag.NewFlagSet("", pflag.ContinueOnError)
	selection.Flags(flags, "lock", "")
	must.Do(flags.Set("driver", "sh -c '"+script+"' {endpoints} {ttl}"))
	return selection.Resolve(labtest.Context(t), runner.Setup{Lab: func() (*lab.Lab, error) { return labtest.Shared(), nil }})
}

func TestDriverGivesItsNameAndAbilities(t *testing.T) {
	t.Parallel()
	subjects := must.Get(resolveDriver(t, `echo ready mine token telepathy; while read verb id name; do echo ${verb}d $id; done`))
	if s := subjects[0]; len(subjects) != 1 || s.Name != "mine" || !s.Can(subject.Token) || s.Can(subject.Lost) || s.Can("telepathy") {
		t.Errorf("got %+v", subjects)
	}
}

func TestDriverThatMisbehavesIsQuoted(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]string{
		`echo no such module >&2; exit 4`:                       "status 4 before its input had ended; its log ends with:\nno such module",
		`echo hello; sleep 60`:                                  `said "hello"`,
		`echo acquired 1; sleep 60`:                             "has to come first",
		`echo ready x; read l; echo acquired 7; sleep 60`:       "answers nothing that it was asked",
		`echo ready x; read l; echo released 1; sleep 60`:       "answers nothing that it was asked",
		`echo ready x; read l; echo acquired 1 abc; sleep 60`:   "token",
		`echo ready x; read l; echo failed 1 no luck; sleep 60`: `could not acquire a free lock: the subject answered "no luck"`,
		`echo ready x; yes ""`:                                  "floods its output",
		`echo ready x; read l; yes lost 1`:                      "floods its output",
		`echo ready x; cat /dev/zero`:                           "a line of more than",
		`echo ready x; sleep 600`:                               `did not answer "acquire"`,
		`trap "" TERM; sleep 600`:                               `did not say "ready"`,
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
	wrapper := must.Get(must.Get(subject.ParseWrapper("wrap", "env", "")).Introduce(labtest.Context(t), labtest.Shared()))
	sandbox := labtest.Sandbox(t)
	sandbox.Fail(errors.New("interrupted"))
	if _, err := wrapper.Open(sandbox.Context(), sandbox, subject.Options{Params: patient}); err == nil {
		t.Error("it was opened in a sandbox that had ended")
	}
}
