package subject

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/mattn/go-shellwords"

	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/tether"
)

// This file has what drivers, wrappers and services share: each is somebody else's command.

// template is a command line with placeholders.
type template []string

// placeholder does not match a shell's ${name}.
var placeholder = regexp.MustCompile(`(?:^|[^$])(\{[a-z]+2?\})`)

func parseTemplate(flag, text string, placeholders []string) (template, error) {
	parser := shellwords.NewParser()
	words, err := parser.Parse(text)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s has an open quote, or a parenthesis outside quotes", flag)
	case parser.Position >= 0:
		return nil, fmt.Errorf("%s runs without a shell, so quote ; & | < and >, or put them in a script", flag)
	case len(words) == 0:
		return nil, fmt.Errorf("%s needs a command", flag)
	}
	return words, template(words).check(flag, placeholders)
}

// check fails for a placeholder that the flag does not know.
func (t template) check(flag string, placeholders []string) error {
	for _, word := range t {
		if strings.ContainsAny(word, " \t\n") {
			continue // It is a script, with braces of its own.
		}
		for _, match := range placeholder.FindAllStringSubmatch(word, -1) {
			if !slices.Contains(placeholders, match[1]) {
				return fmt.Errorf("%s knows %s, but not %s", flag, strings.Join(placeholders, ", "), match[1])
			}
		}
	}
	return nil
}

func (t template) has(placeholder string) bool {
	return strings.Contains(strings.ReplaceAll(strings.Join(t, " "), "${", ""), placeholder)
}

// fill works on words that are split already, so that each stays one. more has further placeholders and their values, in pairs.
func (t template) fill(endpoints []string, ttl time.Duration, name string, more ...string) (words []string) {
	fill := strings.NewReplacer(append([]string{"${", "${", "{endpoints}", strings.Join(endpoints, ","), "{ttl}", fmt.Sprint(int(ttl / time.Second)), "{name}", name}, more...)...)
	for _, word := range t {
		words = append(words, fill.Replace(word))
	}
	return words
}

// caveat names the placeholders that the template lacks.
func (t template) caveat(placeholders []string) string {
	lacking := slices.DeleteFunc(slices.Clone(placeholders), t.has)
	if len(lacking) == 0 {
		return ""
	}
	return "the command was not given " + strings.Join(lacking, " or ")
}

// openLink gives a command's client the link through which it is watched and struck.
func (c *Client) openLink(options Options) (err error) {
	if err := c.sandbox.AdoptForeign(); err != nil {
		return err
	}
	if c.Link, err = c.sandbox.Link(options.Via...); err != nil {
		return err
	}
	// A reply that is lost may have granted a lease, so the sandbox sees it first.
	if c.Link.Tap(c.sandbox.Adopt); options.Tap != nil {
		c.Link.Tap(options.Tap)
	}
	c.Link.Tap(c.hook(options))
	c.log = &logTail{redact: c.sandbox.Redact}
	return nil
}

// family is a command and all that it has started.
type family struct {
	*tether.Family
	// logged is closed once its log has been read to the end.
	logged chan struct{}
	log    *os.File
}

// drainLimit is how long we go on reading from a command that has ended. A process that has escaped
// from its family could keep the pipe open for ever.
const drainLimit = time.Second

// StartTimeout is the value of --start-timeout, or 0 for the default of the command's form.
type StartTimeout time.Duration

func (t StartTimeout) or(fallback time.Duration) time.Duration {
	return cmp.Or(time.Duration(t), fallback)
}

// after adds the flag, if it was given, to the words of a command line.
func (t StartTimeout) after(words ...string) []string {
	if t == 0 {
		return words
	}
	return append(words, "--start-timeout", time.Duration(t).String())
}

// startFamily runs a command that cannot outlive the sandbox. A nil stdin is empty, and a nil stdout goes to the log.
func (c *Client) startFamily(words, unset []string, stdin, stdout *os.File) (*family, error) {
	env := c.sandbox.Environ(append(unset, LeaseDirVariable)...)
	if dir, err := c.leaseDir(); err != nil {
		return nil, err
	} else if dir != "" {
		env = append(env, LeaseDirVariable+"="+dir)
	}
	if stdin == nil {
		empty, err := os.Open(os.DevNull)
		if err != nil {
			return nil, err
		}
		defer empty.Close()
		stdin = empty
	}
	log, stderr, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stderr.Close()
	if stdout == nil {
		stdout = stderr
	}
	started, err := tether.Start(tether.Command{Args: words, Env: env}, stdin, stdout, stderr)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot be started: %w", err), log.Close())
	}
	f := &family{started, make(chan struct{}), log}
	go func() {
		defer close(f.logged)
		defer log.Close()
		if _, err := io.Copy(c.log, log); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			c.fail(err)
		}
	}()
	return f, nil
}

// fail ends the trial for something that the command did wrong, and quotes its log.
func (c *Client) fail(mistake error) { c.failTrial(c.blame(mistake)) }

func (c *Client) blame(mistake error) error {
	if lines := c.Log(); len(lines) > 0 {
		return fmt.Errorf("%s %w; its log ends with:\n%s", c.subject.Name, mistake, strings.Join(lines, "\n"))
	}
	return fmt.Errorf("%s %w, and logged nothing", c.subject.Name, mistake)
}

// kill returns the moment just before the signal.
func (f *family) kill(signal func(syscall.Signal) error) (clock.Instant, error) {
	at, err := clock.Now(), signal(syscall.SIGKILL)
	if err == nil && f.Exit().Status.Signal() != syscall.SIGKILL {
		err = errors.New("the command " + f.ending())
	}
	return at, missed(err)
}

func (f *family) freeze() (clock.Instant, error) { return clock.Now(), missed(f.Freeze()) }

func (f *family) thaw() (clock.Instant, error) {
	at := clock.Now()
	f.Thaw()
	return at, nil
}

func missed(err error) error {
	if err != nil {
		return fmt.Errorf("the fault missed: %w", err)
	}
	return nil
}

// ending waits for the command to end, and says how it did.
func (f *family) ending() string {
	if status := f.Exit().Status; status.Signaled() {
		return fmt.Sprintf("ended by the signal %q", status.Signal())
	}
	return fmt.Sprintf("exited with status %d", f.Exit().Status.ExitStatus())
}

// close kills whatever is left, and waits until all that it logged has been read.
func (f *family) close() {
	if f.Close() == nil {
		_ = f.log.SetReadDeadline(time.Now().Add(drainLimit))
		<-f.logged
	}
}

// rehearse opens a client in a sandbox of its own and passes it to use, so that a command that cannot
// work at all is reported before any trial.
func rehearse(ctx context.Context, l *lab.Lab, s Subject, options Options, use func(context.Context, *Client) error) (err error) {
	sandbox := l.NewSandbox(ctx)
	defer func() { err = errors.Join(err, sandbox.Close()) }()
	client, err := s.Open(sandbox.Context(), sandbox, options)
	if err == nil {
		err = use(sandbox.Context(), client)
	}
	if err != nil && sandbox.Context().Err() != nil {
		return context.Cause(sandbox.Context())
	}
	return err
}

// rehearsalTTL is long enough for any etcd, and short enough to be gone soon if etcdlab is killed.
const rehearsalTTL = time.Minute
