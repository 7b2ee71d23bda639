// Package driver lets etcdlab test and measure a lock or an election that is written in Go.
//
// A driver is a small program that etcdlab starts, once for each client, with
//
//	etcdlab check --driver 'COMMAND {endpoints} {ttl}'
//
// It connects to those endpoints as the real program would, and calls [Serve]. For an election, to
// acquire is to campaign and to release is to resign. The driver's log belongs on standard error,
// since standard output carries the protocol.
//
// The package imports only the standard library, so it works with any version of etcd's client.
package driver

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
)

// Lock is the lock under test.
type Lock struct {
	// Name is one word, by which reports call the lock.
	Name      string
	Abilities []Ability
	// Acquire waits until it holds the named lock. Its context ends when etcdlab calls the wait off,
	// and once Acquire has returned, so nothing that lasts for the hold may depend on it. Calls
	// overlap only if the lock has the ability Concurrent.
	Acquire func(ctx context.Context, name string) (Held, error)
}

// Held is one hold of a lock.
type Held struct {
	// Token is the fencing token. It is used only if the lock has the ability Token, and then has to be above 0.
	Token int64
	// Lost is closed as soon as the lock may be gone. It is nil if the library cannot tell.
	Lost <-chan struct{}
	// Release gives the lock up. It is called at most once, even if the lock was lost.
	Release func(context.Context) error
}

// Serve speaks the protocol on standard input and output, and returns nil when the input ends. It
// then ends the context of every call that is under way, but neither waits for them nor releases
// what is held.
func Serve(lock Lock) error { return serve(lock, os.Stdin, os.Stdout) }

func serve(lock Lock, in io.Reader, out io.Writer) error {
	if lock.Name == "" || strings.ContainsFunc(lock.Name, unicode.IsSpace) {
		return fmt.Errorf("driver: the lock's name must be one word, not %q", lock.Name)
	}
	if lock.Acquire == nil {
		return errors.New("driver: the lock has no Acquire")
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	s := &server{lock: lock, out: out, open: map[string]*acquisition{}}
	abilities := make([]string, len(lock.Abilities))
	for i, ability := range lock.Abilities {
		abilities[i] = string(ability)
	}
	s.say(VerbReady, lock.Name, abilities...)
	lines := bufio.NewScanner(in)
	for lines.Scan() {
		if err := s.obey(ctx, lines.Text()); err != nil {
			return fmt.Errorf("driver: cannot obey %q: %w", lines.Text(), err)
		}
	}
	return lines.Err()
}

type server struct {
	lock Lock

	mu   sync.Mutex
	open map[string]*acquisition

	writing sync.Mutex
	out     io.Writer
}

// acquisition lasts from an acquire line until its failure or its release line.
type acquisition struct {
	cancel context.CancelFunc
	// release is nil while the acquisition waits. Closing it releases the lock.
	release chan struct{}
}

func (s *server) obey(ctx context.Context, text string) error {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	line, err := Parse(text)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.open[line.ID]
	switch line.Verb {
	case VerbAcquire:
		if a != nil {
			return errors.New("that ID is in use")
		}
		wait, cancel := context.WithCancel(ctx)
		a = &acquisition{cancel: cancel}
		s.open[line.ID] = a
		go func() {
			if held, ok := s.acquire(wait, line.ID, line.Words[0], a); ok {
				s.hold(ctx, line.ID, held, a.release)
			}
		}()
	case VerbCancel:
		if a != nil { // otherwise the answer has crossed this line
			a.cancel()
		}
	case VerbRelease:
		if a == nil || a.release == nil {
			s.fail(line.ID, errors.New("that ID holds no lock"))
			return nil
		}
		delete(s.open, line.ID)
		close(a.release)
	default:
		return errors.New("only a driver says that")
	}
	return nil
}

func (s *server) acquire(ctx context.Context, id, name string, a *acquisition) (Held, bool) {
	held, err := s.lock.Acquire(ctx, name)
	a.cancel()
	if err == nil && held.Release == nil {
		err = errors.New("the lock was acquired, but its Held has no Release")
	}
	s.mu.Lock()
	if err != nil {
		delete(s.open, id)
	} else {
		a.release = make(chan struct{})
	}
	s.mu.Unlock()
	switch {
	case err != nil:
		s.fail(id, err)
	case slices.Contains(s.lock.Abilities, Token):
		s.say(VerbAcquired, id, strconv.FormatInt(held.Token, 10))
	default:
		s.say(VerbAcquired, id)
	}
	return held, err == nil
}

// hold stops listening for a loss before it releases, since many libraries signal a release in the
// same way.
func (s *server) hold(ctx context.Context, id string, held Held, release <-chan struct{}) {
	for lost := held.Lost; ; lost = nil {
		select {
		case <-lost:
			s.say(VerbLost, id)
			continue
		case <-release:
			if err := held.Release(ctx); err != nil {
				s.fail(id, err)
			} else {
				s.say(VerbReleased, id)
			}
		case <-ctx.Done():
		}
		return
	}
}

// fail keeps the message well below etcdlab's limit for a line.
func (s *server) fail(id string, err error) { s.say(VerbFailed, id, fmt.Sprintf("%.1000v", err)) }

func (s *server) say(verb Verb, id string, words ...string) {
	s.writing.Lock()
	defer s.writing.Unlock()
	// Writing fails only when etcdlab is gone, and then the input ends too.
	_, _ = fmt.Fprintln(s.out, Line{Verb: verb, ID: id, Words: words})
}
