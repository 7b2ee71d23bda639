package scenarios

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mattn/go-shellwords"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/locks"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// wrapper is a command that takes a lock, runs the job given as its remaining arguments, and releases.
type wrapper struct {
	words    []string
	tokenEnv string
}

// wrapperActors is the room that one trial on wrappers takes, so that eight run at once.
// Each wrapper may be an interpreter that is started again for every try.
const wrapperActors = lab.MaxActors / 8

var (
	placeholders = []string{"{endpoints}", "{ttl}", "{name}"}
	// A shell's ${name} is none.
	placeholder = regexp.MustCompile(`(?:^|[^$])(\{[a-z]+\})`)
)

func parseWrapper(template string) (wrapper, error) {
	parser := shellwords.NewParser()
	words, err := parser.Parse(template)
	switch {
	case err != nil:
		return wrapper{}, errors.New("--wrap has an open quote, or a parenthesis outside quotes")
	case parser.Position >= 0:
		return wrapper{}, errors.New("--wrap runs without a shell, so quote ; & | < and >, or put them in a script")
	case len(words) == 0:
		return wrapper{}, errors.New("--wrap needs a command")
	}
	for _, word := range words {
		if strings.ContainsAny(word, " \t\n") {
			continue // a script, with braces of its own
		}
		for _, match := range placeholder.FindAllStringSubmatch(word, -1) {
			if !slices.Contains(placeholders, match[1]) {
				return wrapper{}, fmt.Errorf("--wrap knows %s, but not %s", join(placeholders, ", "), match[1])
			}
		}
	}
	return wrapper{words: words}, nil
}

// command fills in the words after they have been split, so that each stays one.
func (w wrapper) command(link *lab.Link, at seat) lab.Wrapper {
	fill := strings.NewReplacer("${", "${", "{endpoints}", link.Endpoints()[0], "{ttl}", strconv.Itoa(int(at.TTL/time.Second)), "{name}", at.Name)
	command := lab.Wrapper{Unset: []string{w.tokenEnv}} // an inherited token would pass for the wrapper's
	for _, word := range w.words {
		command.Words = append(command.Words, fill.Replace(word))
	}
	return command
}

// caveat names what a template lacks, since that may be to blame for a violation.
func (w wrapper) caveat() string {
	lacking := slices.DeleteFunc(slices.Clone(placeholders), func(p string) bool { return strings.Contains(join(w.words, " "), p) })
	if len(lacking) == 0 {
		return ""
	}
	return "; the wrapper was not given " + join(lacking, " or ")
}

type jobParams struct {
	TokenEnv string
	Does     work
}

// wrappedJob is what every wrapper is given to run. A token that is missing, or no number, is 0.
var wrappedJob = lab.NewRole("job", func(ctx context.Context, stage lab.Stage, params jobParams) error {
	token, err := strconv.ParseInt(os.Getenv(params.TokenEnv), 10, 64)
	if err != nil {
		token = 0
	}
	err = stage.Say(lab.Cue{Name: cueHeld, Token: token})
	for err == nil && params.Does == incrementing {
		err = increment(ctx, stage.Line, locks.Token(token))
	}
	if err == nil {
		<-ctx.Done()
	}
	return err
})

// jobTurn lasts for as long as the job's process does.
type jobTurn struct {
	*lab.Job
	token locks.Token
}

func (t jobTurn) Token() locks.Token                { return t.token }
func (t jobTurn) Err() error                        { return context.Cause(t.Context()) }
func (t jobTurn) Release(ctx context.Context) error { return t.Finish(ctx) }

// wrapped is a wrapper's cast in one trial.
type wrapped struct {
	wrapper
	firstEntry atomic.Int64 // how long it took
}

func (w *wrapped) startup() time.Duration { return time.Duration(w.firstEntry.Load()) }

func (w *wrapped) contender(_ context.Context, t *runner.Trial, at seat, over *lab.Link, _ ...lab.Option) (_ contender, err error) {
	if over == nil {
		over, err = t.Link()
	}
	return func(ctx context.Context) (turn, error) { return w.acquire(ctx, t.Sandbox, at, over, idling) }, err
}

func (w *wrapped) victim(ctx context.Context, t *runner.Trial, at seat, does work) (victim, clock.Instant, error) {
	link, err := t.Link()
	if err != nil {
		return nil, 0, err
	}
	held, err := w.acquire(ctx, t.Sandbox, at, link, does)
	if err != nil {
		return nil, 0, err
	}
	return held.Job, held.Since, nil
}

// acquire takes an exit without the job to mean that the lock was busy.
func (w *wrapped) acquire(ctx context.Context, sandbox *lab.Sandbox, at seat, over *lab.Link, does work) (jobTurn, error) {
	for {
		held, err := w.try(ctx, sandbox, at, over, does)
		if _, busy := errors.AsType[lab.NoJobError](err); !busy {
			return held, err
		}
		if err := await.Sleep(ctx, max(w.startup(), 100*time.Millisecond)); err != nil {
			return jobTurn{}, err
		}
	}
}

func (w *wrapped) try(ctx context.Context, sandbox *lab.Sandbox, at seat, over *lab.Link, does work) (jobTurn, error) {
	started := clock.Now()
	job, err := wrappedJob.StartUnder(ctx, sandbox, w.command(over, at), jobParams{w.tokenEnv, does})
	if err != nil {
		return jobTurn{}, err
	}
	w.firstEntry.CompareAndSwap(0, int64(job.Since.Sub(started)))
	held, err := job.Expect(ctx, cueHeld)
	return jobTurn{job, locks.Token(held.Token)}, err
}

// rehearsalLimit is how long a wrapper may take to run its job with nobody in the way.
const rehearsalLimit = 15 * time.Second

// rehearse fails, with the wrapper's own words, unless it runs its job when it is alone.
func (w wrapper) rehearse(ctx context.Context, l *lab.Lab, ttl time.Duration) (err error) {
	ctx, cancel := context.WithTimeout(ctx, rehearsalLimit)
	defer cancel()
	sandbox := l.NewSandbox(ctx)
	defer func() { err = errors.Join(err, sandbox.Close()) }()
	link, err := sandbox.Link()
	if err = errors.Join(err, sandbox.AdoptForeign()); err != nil {
		return err
	}
	var last lab.NoJobError
	for tries := 0; tries < 3 && ctx.Err() == nil; tries++ {
		_, err := (&wrapped{wrapper: w}).try(ctx, sandbox, seat{Name: sandbox.Prefix + "lock", TTL: ttl}, link, idling)
		noJob, failed := errors.AsType[lab.NoJobError](err)
		if !failed {
			return err
		}
		if ctx.Err() == nil || tries == 0 { // a try that was cut short says less than the one before
			last = noJob
		}
	}
	if last.Output == "" {
		return fmt.Errorf("%w, though the lock was free, and printed nothing; it must run its remaining arguments", last)
	}
	return fmt.Errorf("%w, though the lock was free. It printed:\n%s", last, last.Output)
}
