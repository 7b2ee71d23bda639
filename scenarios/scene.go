package scenarios

import (
	"context"
	"errors"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"
)

// patience is how long "promptly" may take. Traps that use it run at a TTL many times as long, so
// that waiting for an expiry cannot pass for being prompt.
const patience = 3 * time.Second

// scene is where a trap plays out. Like a test, a trap does not handle errors: a step that cannot
// be taken ends it, and its verdict is unknown.
type scene struct {
	*runner.Trial
	ctx     context.Context
	subject subject
	// at is what the parties contend for.
	at    seat
	story history.Story
	// etcd is the trap's own view, and its hand for faults.
	etcd *clientv3.Client
}

type abandoned struct{ error }

// play runs a script.
func (s *scene) play(script func(*scene) history.Judgement) (judgement history.Judgement, err error) {
	if s.etcd, err = s.Connect(); err != nil {
		return judgement, err
	}
	if s.subject.wrapper != nil {
		s.at.cast = &wrapped{wrapper: *s.subject.wrapper}
		if err := s.AdoptForeign(); err != nil {
			return judgement, err
		}
	}
	defer func() {
		switch reason := recover().(type) {
		case nil:
		case abandoned:
			err = reason.error
		default:
			panic(reason)
		}
	}()
	judgement = script(s)
	return judgement, context.Cause(s.ctx) // parties that were stopped prove nothing
}

// need ends the trap if a step failed. Only the script's own goroutine may call it.
func (s *scene) need(err error) {
	if err != nil {
		panic(abandoned{err})
	}
}

func (s *scene) sleep(d time.Duration) { s.need(await.Sleep(s.ctx, d)) }

// within reports whether something happens in time. The clock runs only while etcd answers, so
// that a stall of its disk is not held against the subject.
func (s *scene) within(limit time.Duration, happened <-chan struct{}) bool {
	const step = 100 * time.Millisecond
	for ; limit > 0; limit -= step {
		select {
		case <-happened:
			return true
		case <-time.After(min(step, limit)):
		}
		_, err := s.etcd.Get(s.ctx, s.Prefix, clientv3.WithCountOnly())
		s.need(err)
	}
	return await.Closed(happened)
}

// mark adds a moment to the story.
func (s *scene) mark(who, what string, kind report.SpanKind) {
	s.story.Add(history.Step{Who: who, What: what, Kind: kind})
}

// begin adds a state to the story, which lasts until who's next step.
func (s *scene) begin(who, what string, kind report.SpanKind) {
	s.story.Add(history.Step{Who: who, What: what, Kind: kind, Lasting: true})
}

func (s *scene) link() *lab.Link {
	link, err := s.Link()
	s.need(err)
	return link
}

// stall holds up a party's traffic.
func (s *scene) stall(p *party, link *lab.Link) {
	link.Stall()
	s.begin(p.name+"'s link", "stalls", report.SpanFault)
}

// revoke ends the one lease that a party has been granted, behind its back.
func (s *scene) revoke(p *party) {
	lease := clientv3.LeaseID(p.lease.Load())
	if lease == 0 {
		s.need(errors.New("the subject has no lease to revoke"))
	}
	_, err := s.etcd.Revoke(s.ctx, lease)
	s.need(err)
	s.mark(p.name+"'s lease", "is revoked", report.SpanFault)
}

func seconds(d time.Duration) string { return report.Seconds.Format(d.Seconds()) }

// putPlain writes a key that is no contender. Its lease only sees to it that it goes if we are killed.
func (s *scene) putPlain(key string) {
	lease, err := s.etcd.Grant(s.ctx, int64(longTTL/time.Second))
	s.need(err)
	_, err = s.etcd.Put(s.ctx, key, "data", clientv3.WithLease(lease.ID))
	s.need(err)
}
