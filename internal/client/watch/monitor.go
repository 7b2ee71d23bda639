package watch

import (
	"context"
	"errors"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/connect"
	"github.com/etcdlab/etcdlab/internal/client/retry"
)

const (
	// checkGap is the least time between two checks.
	checkGap = 2 * time.Second
	// maxReadingAge is how long a check waits for the keeper to read the cluster's revision, which at a TTL of 10 s it does by then.
	maxReadingAge = 3750 * time.Millisecond
	// staleAfter is how long a read may take before the copies that depend on it count as stale.
	staleAfter = time.Second
	// progressTimeout is the wait for an answer to a progress request.
	progressTimeout = 500 * time.Millisecond
	// answerTimeout is the wait for a watch to be acknowledged, and for a member to catch up.
	answerTimeout = time.Second
	// loginTimeout takes its place while a new stream logs in. When all clients
	// reconnect that takes seconds, and more streams would only add to it.
	loginTimeout = 8 * time.Second
	// A stream that is delivering events, or whose member ignores progress requests, gets one in seldom checks or requests.
	seldom = 15
)

var (
	errBehind   = errors.New("the watch's member is silent, or behind the cluster")
	errRestored = errors.New("etcd's revision has gone back")
)

// monitor abandons the stream if it does not reach a revision that the cluster has. That covers a
// dead connection as well as a member that has stopped applying writes, which still answers and still
// has a leader. While the cluster is idle or away, nothing can be missed, and the stream is left alone.
func (s *stream) monitor() {
	for round, ignored := 1, 0; ; round++ {
		shown := s.revision.Load()
		if await.Sleep(s.ctx, checkGap) != nil || !s.inUse() {
			return
		}
		if s.receiving() && round%seldom != 0 { // on a slow link, a check would wait behind them
			continue
		}
		cluster, err := s.nextReading()
		switch {
		case err != nil: // a refusal says nothing about the member
			_ = await.Sleep(s.ctx, maxReadingAge)
		case cluster.Revision < shown:
			s.abandon(errRestored)
		case s.reaches(cluster.Revision, &ignored):
			s.announce(true)
		case s.ctx.Err() == nil && (!s.receiving() || round%seldom == 0):
			_, _ = await.Receive(s.ctx, s.link.Repair()) // or the next stream might go to the same member
			s.retire()
			s.abandon(errBehind)
		}
	}
}

// inUse reports whether the monitor is still needed. If not, the next user starts another.
func (s *stream) inUse() bool {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.monitored = s.users > 0
	return s.monitored
}

func (s *stream) receiving() bool {
	return time.Now().UnixMilli() < max(s.lastEvent.Load()+checkGap.Milliseconds(), s.pool.busyUntil.Load())
}

func (s *stream) announce(current bool) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	for listener := range s.listeners {
		listener.Set(current)
	}
}

// nextReading waits for somebody else to read the cluster's revision, and does so itself if nobody does.
func (s *stream) nextReading() (connect.Reading, error) {
	last, refreshed := s.link.LastReading()
	select {
	case <-refreshed:
		last, _ = s.link.LastReading()
		return last, nil
	case <-s.ctx.Done():
		return last, s.ctx.Err()
	case <-time.After(maxReadingAge - time.Since(last.Received)):
		return confirm(s.ctx, s.client, func() { s.announce(false) })
	}
}

func confirm(ctx context.Context, client *clientv3.Client, slow func()) (connect.Reading, error) {
	defer whenSlow(slow)()
	return retry.Send(ctx, client, func(ctx context.Context, via *connect.Route) (connect.Reading, error) { return via.Confirm(ctx) })
}

// whenSlow calls slow after staleAfter, unless stop comes first. Once stop has returned, so has slow.
func whenSlow(slow func()) (stop func()) {
	called := make(chan struct{})
	timer := time.AfterFunc(staleAfter, func() {
		defer close(called)
		slow()
	})
	return func() {
		if !timer.Stop() {
			<-called
		}
	}
}

// reaches reports whether the stream shows a revision in time. ignored counts the progress requests
// in a row that went unanswered: a gRPC proxy answers none, and logs each as an error.
func (s *stream) reaches(revision int64, ignored *int) bool {
	for _, pause := range []time.Duration{0, answerTimeout} {
		if s.revision.Load() >= revision {
			return true
		}
		_ = await.Sleep(s.ctx, pause)
		if (*ignored < 2 || *ignored%seldom == 0) && s.requestProgress() {
			*ignored = 0
		} else if *ignored++; !s.createWatch() {
			break
		}
	}
	return s.revision.Load() >= revision
}

func (s *stream) requestProgress() bool {
	select {
	case <-s.responded:
	default:
	}
	ctx, cancel := context.WithTimeout(s.tag(s.ctx), progressTimeout)
	defer cancel()
	_ = s.watcher.RequestProgress(ctx) // a failure shows as silence
	_, err := await.Receive(ctx, s.responded)
	return err == nil
}

// createWatch is the dearer way to have the member show its revision. etcd acknowledges any new
// watch, also while it ignores progress requests because another is catching up.
func (s *stream) createWatch() bool {
	timeout := answerTimeout
	key := s.key.Load().(string)
	if s.client.Password != "" && s.revision.Load() == 0 {
		timeout = loginTimeout
	}
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	resp, _ := await.Receive(ctx, s.watch(ctx, ctx, key, clientv3.WithCreatedNotify()))
	if resp.Created {
		s.heard(key, resp)
	}
	return resp.Created
}
