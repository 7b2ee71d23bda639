package scenarios

import (
	"context"
	"iter"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/discovery"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
)

// registry is a way to register instances, and to find them.
type registry struct {
	register func(context.Context, connection, listing) (withdraw func(context.Context) error, err error)
	// follow yields each set sorted by address.
	follow func(ctx context.Context, client *clientv3.Client, service string) iter.Seq2[[]discovery.Instance, error]
}

// listing says what to register. It can be sent to an actor.
type listing struct {
	Service, Addr string
	TTL           time.Duration
}

var ourRegistry = registry{
	register: func(ctx context.Context, via connection, l listing) (func(context.Context) error, error) {
		registration, err := discovery.Register(ctx, via.keeper, l.Service, discovery.Instance{Addr: l.Addr}, l.TTL)
		return registration.Close, err
	},
	follow: discovery.Follow,
}

// onlooker follows a service on a client of its own.
type onlooker struct {
	views lab.Latest[view]
	last  view
}

// view is what an onlooker was told, and when.
type view struct {
	at        history.Instant
	instances []discovery.Instance
	err       error
}

func (r registry) look(ctx context.Context, t *Trial, service string, options ...lab.Option) (*onlooker, error) {
	client, err := t.Connect(options...)
	if err != nil {
		return nil, err
	}
	o := &onlooker{views: lab.NewLatest[view]()}
	go func() {
		for instances, err := range r.follow(ctx, client, service) {
			o.views.Set(view{history.Now(), instances, err})
		}
	}()
	return o, nil
}

// await returns once the onlooker has exactly the sorted addresses, or else when ctx ends.
// The error is the registry's own.
func (o *onlooker) await(ctx context.Context, truth []string) error {
	for o.last.err == nil && !slices.EqualFunc(o.last.instances, truth, isAt) {
		next, err := lab.Receive(ctx, o.views)
		if err != nil {
			break
		}
		o.last = next
	}
	return o.last.err
}

func isAt(instance discovery.Instance, addr string) bool { return instance.Addr == addr }

func (o *onlooker) addresses() []string {
	addresses := make([]string, len(o.last.instances))
	for i, instance := range o.last.instances {
		addresses[i] = instance.Addr
	}
	return addresses
}
