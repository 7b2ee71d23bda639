package watch

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/connect"
	"github.com/etcdlab/etcdlab/internal/client/retry"
)

const (
	checkPeriod = 2 * time.Second
	// A member whose revision keeps growing is still compared with the cluster at every fullCheck-th check.
	fullCheck = 15
	// progressTimeout is the wait for an answer to a progress request.
	progressTimeout = 500 * time.Millisecond
	// After maxIgnored progress requests have gone unanswered, no more are sent until the next full check.
	maxIgnored = 2
	// answerTimeout is the wait for a watch to be acknowledged. It doubles after every manySilent silent streams.
	answerTimeout = time.Second
	// manySilent streams in a row are more than bad luck with one member.
	manySilent = 3
	// loginTimeout takes its place for a client with a password, whose streams each begin with a
	// login. When all clients reconnect those take seconds, and more streams would only add to them.
	loginTimeout     = 8 * time.Second
	maxAnswerTimeout = 30 * time.Second
	// lagTimeout is how long a member may take to reach a revision that the cluster had.
	lagTimeout = time.Second
	// readTimeout leaves room for a read that goes to a silent member first.
	readTimeout = 5 * time.Second
)

// A supervisor checks that one stream's member answers, and keeps up with the cluster.
type supervisor struct {
	*stream
	// ignored is how many progress requests in a row went unanswered. A gRPC proxy answers none, and logs each as an error.
	ignored int
}

// supervise abandons the stream once it fails a check.
func (s *stream) supervise() {
	v := supervisor{stream: s}
	var checked int64
	for round := 1; await.Sleep(s.ctx, s.pause(round)) == nil; round++ {
		if !v.check(checked, round%fullCheck == 0) && s.ctx.Err() == nil {
			s.retire()
			s.abandon()
		}
		_, checked = s.state()
	}
}

// pause is the wait before a check. The successor of a silent stream may well be on the same member.
func (s *stream) pause(round int) time.Duration {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if round == 1 && s.pool.silent > 0 {
		return endPause
	}
	return checkPeriod
}

// check costs nothing while events come, and no read while the member's revision grows. If that
// stands still, only a linearizable read can tell an idle cluster from a member that has stopped
// applying writes, which still answers and still believes that it has a leader.
func (v *supervisor) check(checked int64, full bool) bool {
	if full {
		v.ignored = 0
	}
	if _, shown := v.state(); (shown == checked || checked == 0) && !v.ask() {
		v.pool.mu.Lock()
		v.pool.silent++
		v.pool.mu.Unlock()
		return false
	}
	key, shown := v.state()
	if shown > checked && !full {
		return true
	}
	ctx, cancel := context.WithTimeout(v.ctx, readTimeout)
	defer cancel()
	resp, err := count(ctx, v.client, key)
	if err != nil {
		return ctx.Err() == nil // a refusal says nothing about the member
	}
	// A cluster that is behind its member was restored from a snapshot.
	return resp.Header.Revision >= shown && v.reaches(resp.Header.Revision)
}

// count is the cheapest linearizable read that the user is sure to be allowed.
func count(ctx context.Context, client *clientv3.Client, key string) (*clientv3.GetResponse, error) {
	return retry.Send(ctx, client, func(ctx context.Context) (*clientv3.GetResponse, error) {
		return client.Get(ctx, key, clientv3.WithCountOnly())
	})
}

func (v *supervisor) reaches(revision int64) bool {
	for _, pause := range []time.Duration{0, lagTimeout} {
		if _, shown := v.state(); shown >= revision {
			return true
		}
		if await.Sleep(v.ctx, pause) != nil || !v.ask() {
			return false
		}
	}
	v.pool.mu.Lock()
	defer v.pool.mu.Unlock()
	if v.revision < revision {
		v.pool.behind = revision
	}
	return v.revision >= revision
}

// ask has the member show its revision, and reports whether it did.
func (v *supervisor) ask() bool {
	if v.ignored < maxIgnored && v.askForProgress() {
		v.ignored = 0
		return true
	}
	v.ignored++
	if v.ctx.Err() != nil {
		return false
	}
	// etcd also ignores progress requests while a watch catches up, but it acknowledges any new watch.
	ctx, cancel := context.WithTimeout(v.ctx, v.patience())
	defer cancel()
	defer time.AfterFunc(progressTimeout, func() { connect.Repair(v.client) }).Stop()
	key, _ := v.state()
	responses, stop := v.watch(ctx, key, clientv3.WithCreatedNotify())
	defer stop()
	resp, _ := await.Receive(ctx, responses)
	if !resp.Created {
		return false
	}
	v.hear(resp.Header.GetRevision())
	return true
}

func (v *supervisor) askForProgress() bool {
	select {
	case <-v.answered:
	default:
	}
	ctx, cancel := context.WithTimeout(v.route(v.ctx), progressTimeout)
	defer cancel()
	_ = v.client.RequestProgress(ctx) // a failure shows as silence
	_, err := await.Receive(ctx, v.answered)
	return err == nil
}

func (v *supervisor) patience() time.Duration {
	v.pool.mu.Lock()
	defer v.pool.mu.Unlock()
	timeout := answerTimeout
	if v.client.Password != "" {
		timeout = loginTimeout
	}
	return min(timeout<<min(v.pool.silent/manySilent, 5), maxAnswerTimeout)
}
