package subject

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
)

var servicePlaceholders = []string{"{endpoints}", "{ttl}", "{name}", "{id}", "{dir}", "{port}", "{port2}"}

// serviceLimit is how long a service may take to lead when it is alone, unless --start-timeout says otherwise.
const serviceLimit = time.Minute

// serviceForm is a program that campaigns for as long as it runs. To start a copy is to acquire, SIGTERM
// is to release, and the copy holds while a probe says so.
type serviceForm struct {
	command        template
	leading, ready probe
	startLimit     time.Duration
	// startup is how long it took to lead when it was alone, or to exit if that took longer.
	startup time.Duration
	// confined is set on somebody else's cluster, where it may write only under its name.
	confined bool

	copies atomic.Int64
	// elections has the *rivals of each name.
	elections sync.Map
}

// cost takes a slow start for a heavy one.
func (s *serviceForm) cost() int {
	return min(4+int(s.startup/(125*time.Millisecond))/runtime.NumCPU(), 24)
}

func (s *serviceForm) acquireDelay() time.Duration { return s.startup }

func (*serviceForm) abilities() []Ability { return []Ability{Lost, Probed, Polled, Family} }

func (s *serviceForm) rivalsIn(sandbox *lab.Sandbox, name string) *rivals {
	others, known := s.elections.LoadOrStore(name, new(rivals))
	if !known {
		context.AfterFunc(sandbox.Context(), func() { s.elections.Delete(name) })
	}
	return others.(*rivals)
}

// service is a service as the command line gives it.
type service struct {
	subject Subject
	form    *serviceForm
}

func parseService(command, leading, ready string, timeout StartTimeout) (_ service, err error) {
	form := &serviceForm{startLimit: timeout.or(serviceLimit)}
	if form.command, err = parseTemplate("--service", command, servicePlaceholders); err != nil {
		return service{}, err
	}
	if !form.command.has("{endpoints}") {
		return service{}, errors.New("--service needs {endpoints}, or the service would not talk to the etcd under test; if it reads them from a file, start it from a script that writes one into {dir}")
	}
	if leading == "" {
		return service{}, errors.New("--service needs --leading: a URL that answers 2xx, or a command that exits 0, while that copy leads")
	}
	flags := []string{"--service", command, "--leading", leading}
	if form.leading, err = parseProbe("--leading", leading); err == nil && ready != "" {
		form.ready, err = parseProbe("--ready", ready)
		flags = append(flags, "--ready", ready)
	}
	s := Subject{Name: "service", Kind: Election, Form: form, Flags: timeout.after(flags...), Caveat: form.command.caveat([]string{"{ttl}"})}
	return service{s, form}, err
}

// exitedEarly is a service that exited before it led.
type exitedEarly struct{ error }

// introduce has the service lead once when it is alone, at the wanted TTL or the next that it does not refuse.
func (s service) introduce(ctx context.Context, l *lab.Lab, wanted time.Duration) (Subject, error) {
	if s.form.confined = len(l.Config().Endpoints) > 0; s.form.confined && l.Config().Secure != nil {
		return s.subject, errors.New("under TLS etcdlab cannot read a service's requests, and so cannot keep it out of its real election; leave out --endpoints")
	}
	var seen *rehearsal
	try := func(ttl time.Duration) (refused bool, err error) {
		seen = &rehearsal{ttl: ttl, asked: map[int64]time.Duration{}}
		err = rehearse(ctx, l, s.subject, Options{Params: Params{TTL: ttl}, Hook: seen.hook}, seen.lead)
		_, refused = errors.AsType[exitedEarly](err)
		return refused, err
	}
	refused, err := try(wanted)
	if refused && s.form.command.has("{ttl}") && wanted < rehearsalTTL {
		if _, err = try(rehearsalTTL); err == nil { // So it was the TTL.
			for _, seconds := range []time.Duration{3, 4, 5, 6, 8, 10, 12, 15, 20, 30, 45, 60} {
				if seconds*time.Second <= wanted {
					continue
				}
				if refused, err = try(seconds * time.Second); !refused {
					break
				}
			}
		}
	}
	seen.mu.Lock()
	defer seen.mu.Unlock()
	if err != nil {
		return s.subject, err
	}
	if seen.named || s.form.confined {
		s.subject.Abilities = append(s.subject.Abilities, Names)
	}
	if seen.token > 0 {
		s.subject.Abilities = append(s.subject.Abilities, Token)
	}
	s.form.startup, s.subject.ShortestTTL = max(seen.startup, longestPause), max(seen.ttl, seen.leased)
	return s.subject, nil
}

// rehearsal is what one term of a lone copy shows.
type rehearsal struct {
	ttl, startup time.Duration
	token        int64

	mu sync.Mutex
	// asked has the TTL that it asked for with each lease, and leased the shortest of those that carried a key.
	asked  map[int64]time.Duration
	leased time.Duration
	// wrote says that it put a key, and named that it put one under the sandbox's prefix.
	wrote, named bool
	prefix       string
}

func (r *rehearsal) hook(m wire.Message) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if lease, granted := m.Granted(); granted {
		request, _ := m.Request.(*pb.LeaseGrantRequest)
		r.asked[int64(lease)] = time.Duration(request.GetTTL()) * time.Second
	}
	for _, put := range m.MayPut() {
		if ttl := r.asked[int64(put.Lease)]; ttl > 0 {
			r.leased = min(cmp.Or(r.leased, ttl), ttl)
		}
		r.wrote, r.named = true, r.named || strings.Contains(put.Key, r.prefix)
	}
	return nil
}

// lead fails, with the service's own words, unless it leads, is ready and exits when it should.
func (r *rehearsal) lead(ctx context.Context, c *Client) error {
	k, name, began := c.service, c.sandbox.Prefix+"lock", clock.Now()
	r.mu.Lock()
	r.prefix = c.sandbox.Prefix
	r.mu.Unlock()
	if before := k.ask(k.leading, name); before.verdict == yes {
		return fmt.Errorf("--leading says yes (%v) before the service has been started; it has to say so only while that copy leads", before)
	}
	f, err := k.start(name)
	if err != nil {
		return err
	}
	starting, stop := context.WithTimeout(ctx, k.startLimit)
	defer stop()
	hold, last := k.awaitTerm(starting, f, name)
	if await.Closed(f.Exited()) {
		f.close()
		return exitedEarly{c.blame(fmt.Errorf("%s, though it has to lead and stay in the foreground", f.ending()))}
	} else if hold == nil {
		return c.blame(fmt.Errorf("did not lead within %v, though it was alone (it may need a longer --start-timeout, or a --ttl above %v); --leading last got %v", k.startLimit, r.ttl, last))
	}
	r.startup, r.token = hold.Since.Sub(began), hold.Token
	for last = (reply{}); k.ready != nil && last.verdict != yes; {
		if last = k.ask(k.ready, name); last.verdict != yes && await.Sleep(starting, last.pause()) != nil {
			return c.blame(fmt.Errorf("led, but --ready did not say yes within %v; it last got %v", k.startLimit, last))
		}
	}
	if !r.awaitKey(ctx, c) {
		return c.blame(errors.New("led, by --leading, but wrote no key through {endpoints}; check that the probe is about leading, " +
			"that the service uses etcd's v3 API, and that it does not discover etcd's members and talk to them directly"))
	}
	stopping, stop := context.WithTimeout(ctx, k.startLimit)
	defer stop()
	if began = clock.Now(); hold.Release(stopping) != nil {
		return c.blame(fmt.Errorf("did not exit within %v of SIGTERM; a script has to start it with exec", k.startLimit))
	}
	r.startup = max(r.startup, clock.Now().Sub(began))
	return nil
}

// awaitKey reports whether the service wrote a key through its link, where faults can strike it. One that
// says too early that it leads gets some time, since that is for the trials to find.
func (r *rehearsal) awaitKey(ctx context.Context, c *Client) bool {
	ctx, stop := context.WithTimeout(ctx, 2*time.Second+r.startup)
	defer stop()
	for {
		r.mu.Lock()
		wrote := r.wrote || c.Opaque()
		r.mu.Unlock()
		if wrote || await.Sleep(ctx, shortestPause) != nil {
			return wrote
		}
	}
}
