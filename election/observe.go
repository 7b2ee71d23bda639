package election

import (
	"context"
	"fmt"
	"iter"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/claim"
	"github.com/etcdlab/etcdlab/internal/client/watch"
	"github.com/etcdlab/etcdlab/locks"
)

// maxLag is how far an observer's loop may fall behind before it skips to the present.
const maxLag = 2 * time.Second

// A Leader is who leads, as etcd has it. The zero value means that nobody does.
type Leader struct {
	Value string
	Token locks.Token
}

// Vacant reports whether nobody leads.
func (l Leader) Vacant() bool { return l.Token == 0 }

// A View is what an observer knows of an election.
type View struct {
	Leader Leader
	// Stale means that the observer has lost touch with etcd, and Leader is the last that it knew.
	Stale bool
}

// Observe yields the present leader, and then each change of leader or value, vacancies included.
// It skips to the present after an outage or a compaction, and when the loop falls two seconds
// behind. It ends with an error when ctx ends, the client is closed or etcd refuses the read.
func Observe(ctx context.Context, client *clientv3.Client, name string) iter.Seq2[Leader, error] {
	return func(yield func(Leader, error) bool) {
		observe(ctx, client, name, false, func(view View, err error) bool { return yield(view.Leader, err) })
	}
}

// ObserveViews is [Observe], but also yields when the leader may have become stale, and when it is current again.
func ObserveViews(ctx context.Context, client *clientv3.Client, name string) iter.Seq2[View, error] {
	return func(yield func(View, error) bool) { observe(ctx, client, name, true, yield) }
}

func observe(ctx context.Context, client *clientv3.Client, name string, tellStale bool, yield func(View, error) bool) {
	o, last, err := &observer{name: name}, View{Leader: Leader{Token: -1}}, claim.ErrNoName
	if name != "" {
		err = watch.Mirror(ctx, client, claim.Prefix(name), o, func() bool {
			for view, ok := o.next(); ok; view, ok = o.next() {
				if view.Stale = view.Stale && tellStale; view != last {
					if last = view; !yield(view, nil) {
						return false
					}
				}
			}
			return true
		})
	}
	if err != nil {
		yield(View{}, fmt.Errorf("observe %q: %w", name, err))
	}
}

// An observer turns an election's keys into views, and keeps those that the loop has yet to see.
type observer struct {
	name     string
	standing map[string]Leader // the candidates, by key

	mu     sync.Mutex
	unseen []datedView
}

type datedView struct {
	View
	since time.Time
}

func (o *observer) Replace(all []*mvccpb.KeyValue) {
	o.standing = map[string]Leader{}
	o.Update(all)
}

func (o *observer) Update(changes []*mvccpb.KeyValue) {
	for _, kv := range changes {
		if deleted := kv.CreateRevision == 0; !deleted && claim.IsContender(o.name, kv) {
			o.standing[string(kv.Key)] = Leader{claim.Value(kv), locks.Token(kv.CreateRevision)}
		} else {
			delete(o.standing, string(kv.Key))
		}
	}
	o.add(View{Leader: o.leader()})
}

func (o *observer) MarkStale() { o.add(View{o.leader(), true}) }

func (o *observer) leader() (oldest Leader) {
	for _, candidate := range o.standing {
		if oldest.Vacant() || candidate.Token < oldest.Token {
			oldest = candidate
		}
	}
	return oldest
}

func (o *observer) add(view View) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.unseen = append(o.unseen, datedView{view, time.Now()})
	o.skipIfLate()
}

func (o *observer) next() (_ View, ok bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.unseen) == 0 {
		return View{}, false
	}
	o.skipIfLate()
	view := o.unseen[0].View
	o.unseen = o.unseen[1:]
	return view, true
}

// skipIfLate keeps only the newest view, under the oldest date, so that later ones replace it too.
func (o *observer) skipIfLate() {
	if oldest := o.unseen[0].since; time.Since(oldest) > maxLag {
		o.unseen = []datedView{{o.unseen[len(o.unseen)-1].View, oldest}}
	}
}
