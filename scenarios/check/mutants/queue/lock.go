package main

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/driver"
)

// locker takes locks, all on one session.
type locker struct {
	etcd  *etcd
	ttl   time.Duration
	joins atomic.Int64

	mu      sync.Mutex
	current *session
}

// entry is one key in a lock's queue. The oldest holds the lock.
type entry struct {
	session     *session
	prefix, key string
	revision    int64
	// ctx ends when the key may be gone.
	ctx context.Context
	end context.CancelFunc
}

// acquire returns at once when it is cancelled, and leaves the queue in the background.
func (l *locker) acquire(ctx context.Context, name string) (driver.Held, error) {
	won := make(chan *entry)
	go l.contend(ctx, name, won)
	select {
	case e := <-won:
		return driver.Held{Token: e.revision, Lost: e.ctx.Done(), Release: e.leave}, nil
	case <-ctx.Done():
		return driver.Held{}, ctx.Err()
	}
}

// contend joins the queue, and does so again whenever it loses its key.
func (l *locker) contend(ctx context.Context, name string, won chan<- *entry) {
	for again := true; again; again = sleep(ctx, retryPause) {
		e, err := l.join(name)
		if err != nil {
			continue
		}
		if e.wait(ctx) {
			select {
			case won <- e:
				return
			case <-ctx.Done():
			}
		}
		_ = e.leave(context.Background())
	}
}

func (l *locker) session() (*session, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current != nil && l.current.alive() {
		return l.current, nil
	}
	s, err := openSession(l.etcd, l.ttl)
	if err == nil {
		l.current = s
	}
	return s, err
}

// join puts a key whose name is never used again, so that a late delete cannot hit a later one. The
// caller cannot cancel it, since that would leave its outcome unknown.
func (l *locker) join(name string) (*entry, error) {
	s, err := l.session()
	if err != nil {
		return nil, err
	}
	e := &entry{session: s, prefix: name + "/"}
	e.key = fmt.Sprintf("%s%x-%d", e.prefix, s.lease, l.joins.Add(1))
	reply, err := call(s.ctx, l.etcd, func(ctx context.Context, c *clientv3.Client) (*clientv3.PutResponse, error) {
		return c.Put(ctx, e.key, "", clientv3.WithLease(s.lease))
	})
	if err != nil {
		s.end() // the put may yet be applied, and only the end of its lease undoes that
		return nil, err
	}
	e.revision = reply.Header.Revision
	e.ctx, e.end = context.WithCancel(s.ctx)
	s.entries.Store(e, nil)
	go e.watchKey()
	return e, nil
}

// watchKey notices a deletion sooner than the session's next renewal does.
func (e *entry) watchKey() {
	if e.session.etcd.deleted(e.ctx, e.key, e.revision) {
		e.end()
	}
}

// wait returns true once a single read has shown the entry's key and no older one.
func (e *entry) wait(ctx context.Context) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.ctx, cancel)()
	for ctx.Err() == nil {
		reply, err := e.session.etcd.get(ctx, e.prefix, clientv3.WithPrefix())
		if err != nil {
			sleep(ctx, retryPause)
			continue
		}
		present, ahead := e.position(reply.Kvs)
		if !present {
			return false
		}
		if ahead == nil {
			return e.session.alive()
		}
		// The watch has a time limit, since it can fall silent.
		watch, stop := context.WithTimeout(ctx, 2*e.session.etcd.limit)
		if !e.session.etcd.deleted(watch, string(ahead.Key), reply.Header.Revision) {
			sleep(watch, retryPause)
		}
		stop()
	}
	return false
}

// position returns whether the entry's key is among these, and the key just ahead of it.
func (e *entry) position(keys []*mvccpb.KeyValue) (present bool, ahead *mvccpb.KeyValue) {
	for _, kv := range keys {
		switch {
		case strings.Contains(string(kv.Key[len(e.prefix):]), "/"): // it belongs to a lock with a longer name
		case !strings.Contains(string(kv.Key[len(e.prefix):]), "-"): // it is data
		case string(kv.Key) == e.key:
			present = true
		case kv.CreateRevision < e.revision && (ahead == nil || kv.CreateRevision > ahead.CreateRevision):
			ahead = kv
		}
	}
	return present, ahead
}

// leave deletes the key. If that fails, it goes on trying for as long as the session lasts.
func (e *entry) leave(context.Context) error {
	e.session.entries.Delete(e)
	e.end()
	err := e.deleteKey()
	if err != nil {
		go e.keepDeleting()
	}
	return err
}

func (e *entry) keepDeleting() {
	for sleep(e.session.ctx, retryPause) {
		if e.deleteKey() == nil {
			return
		}
	}
}

func (e *entry) deleteKey() error {
	_, err := call(e.session.ctx, e.session.etcd, func(ctx context.Context, c *clientv3.Client) (*clientv3.DeleteResponse, error) {
		return c.Delete(ctx, e.key)
	})
	return err
}
