package driver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

// conversation plays etcdlab's part. It runs in a synctest bubble, so it knows when the driver has no more to say.
type conversation struct {
	t     *testing.T
	in    *io.PipeWriter
	out   strings.Builder
	ended chan error
}

func converse(t *testing.T, lock Lock, ready string, script func(*conversation)) {
	synctest.Test(t, func(t *testing.T) {
		read, write := io.Pipe()
		c := &conversation{t: t, in: write, ended: make(chan error, 1)}
		go func() { c.ended <- serve(lock, read, &c.out) }()
		c.hear(ready)
		script(c)
		_ = write.Close()
		if err := <-c.ended; err != nil {
			t.Error(err)
		}
	})
}

func (c *conversation) say(line, answer string) {
	c.t.Helper()
	fmt.Fprintln(c.in, line)
	c.hear(answer)
}

func (c *conversation) hear(want string) {
	c.t.Helper()
	synctest.Wait()
	if got := strings.TrimSuffix(c.out.String(), "\n"); got != want {
		c.t.Errorf("the driver said %q, not %q", got, want)
	}
	c.out.Reset()
}

// once is a lock that only its first caller gets. Like many, it signals a release as if it were a loss.
func once(abilities ...Ability) (lock Lock, lose func()) {
	var taken atomic.Bool
	var end func()
	return Lock{Name: "once", Abilities: abilities, Acquire: func(ctx context.Context, _ string) (Held, error) {
		if taken.Swap(true) {
			<-ctx.Done()
			return Held{}, ctx.Err()
		}
		over := make(chan struct{})
		end = sync.OnceFunc(func() { close(over) })
		return Held{Token: 1, Lost: over, Release: func(context.Context) error { end(); return nil }}, nil
	}}, func() { end() }
}

func TestServeAcquiresCancelsAndReleases(t *testing.T) {
	lock, _ := once(Token, Lost, Cancel, Concurrent)
	converse(t, lock, "ready once token lost cancel concurrent", func(c *conversation) {
		c.say("acquire a jobs", "acquired a 1")
		c.say("acquire b jobs", "")
		c.say("cancel a", "")
		c.say("cancel b", "failed b context canceled")
		c.say("cancel b", "")
		c.say("release b", "failed b that ID holds no lock")
		c.say("release a", "released a")
		c.say("acquire a jobs", "") // the end of the input ends this wait
	})
}

func TestLossIsToldAtOnceAndOnce(t *testing.T) {
	lock, lose := once(Lost)
	converse(t, lock, "ready once lost", func(c *conversation) {
		c.say("acquire a jobs", "acquired a")
		lose()
		c.hear("lost a")
		c.say("release a", "released a")
	})
}

func TestContextEndsWithTheCallAndMessagesStayOnOneLine(t *testing.T) {
	converse(t, Lock{Name: "odd", Acquire: func(ctx context.Context, name string) (Held, error) {
		if name == "forgetful" {
			return Held{}, nil
		}
		return Held{Release: func(release context.Context) error {
			return errors.Join(ctx.Err(), release.Err(), errors.New(name))
		}}, nil
	}}, "ready odd", func(c *conversation) {
		c.say("acquire a jobs", "acquired a")
		c.say("release a", "failed a context canceled jobs")
		c.say("acquire b forgetful", "failed b the lock was acquired, but its Held has no Release")
	})
}

func TestServeRefusesWhatItCannotObey(t *testing.T) {
	lock, _ := once()
	for input, want := range map[string]string{"acquire a": "acquire ID LOCK", "lost a": "only a driver", "acquire a x\nacquire a x": "in use"} {
		if err := serve(lock, strings.NewReader(input), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", input, err)
		}
	}
	for _, lock := range []Lock{{Name: "my lock", Acquire: lock.Acquire}, {Acquire: lock.Acquire}, {Name: "mine"}} {
		if serve(lock, strings.NewReader(""), io.Discard) == nil {
			t.Errorf("%+v was served", lock)
		}
	}
}

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"ready mine": "ready mine", "ready mine token unheard-of": "ready mine token unheard-of", " acquired  a 7\r": "acquired a 7",
		"failed a": "failed a", "failed a no\tluck": "failed a no luck",
	} {
		if line, err := Parse(text); err != nil || line.String() != want {
			t.Errorf("%q gave %q, %v", text, line, err)
		}
	}
	for _, text := range []string{"", "ready", "hello a", "lost", "lost a b", "acquired a seven", "acquired a 7 8", "acquired a 9223372036854775808"} {
		if line, err := Parse(text); err == nil {
			t.Errorf("%q gave %q", text, line)
		}
	}
	line, _ := Parse("acquired a 7")
	if token, ok := line.Token(); token != 7 || !ok {
		t.Errorf("the token is %d, %t", token, ok)
	}
}

func TestImportsOnlyTheStandardLibrary(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.Name}}{{end}}").Output()
	if got := strings.TrimSpace(string(out)); err != nil || got != "driver" {
		t.Errorf("%q, %v", got, err)
	}
}
