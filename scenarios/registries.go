package scenarios

import (
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/naming/endpoints"

	"github.com/etcdlab/etcdlab/discovery"
	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"

	"github.com/etcdlab/etcdlab/internal/clock"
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

// stockRegistry is etcd's naming/endpoints, used as its documentation shows.
var stockRegistry = registry{register: stockRegister, follow: stockFollow}

func stockRegister(ctx context.Context, via connection, l listing) (func(context.Context) error, error) {
	manager, err := endpoints.NewManager(via.client, l.Service)
	if err != nil {
		return nil, err
	}
	s, err := stockSession(via, seat{TTL: l.TTL})
	if err != nil {
		return nil, err
	}
	key := l.Service + "/" + l.Addr
	withdraw := func(ctx context.Context) error { return manager.DeleteEndpoint(ctx, key) }
	return withdraw, manager.AddEndpoint(ctx, key, endpoints.Endpoint{Addr: l.Addr}, clientv3.WithLease(s.Lease()))
}

// stockFollow does as etcd's gRPC resolver does: it adds up the updates until they end.
func stockFollow(ctx context.Context, client *clientv3.Client, service string) iter.Seq2[[]discovery.Instance, error] {
	return func(yield func([]discovery.Instance, error) bool) {
		var updates endpoints.WatchChannel
		manager, err := endpoints.NewManager(client, service)
		if err == nil {
			updates, err = manager.NewWatchChannel(ctx)
		}
		if err != nil {
			yield(nil, err)
			return
		}
		known := map[string]string{}
		for batch := range updates {
			for _, update := range batch {
				if known[update.Key] = update.Endpoint.Addr; update.Op == endpoints.Delete {
					delete(known, update.Key)
				}
			}
			var instances []discovery.Instance
			for _, addr := range slices.Sorted(maps.Values(known)) {
				instances = append(instances, discovery.Instance{Addr: addr})
			}
			if !yield(instances, nil) {
				return
			}
		}
	}
}

// onlooker follows a service on a client of its own.
type onlooker struct {
	views await.Latest[view]
	last  view
}

// view is what an onlooker was told, and when.
type view struct {
	at        clock.Instant
	instances []discovery.Instance
	err       error
}

func (r registry) look(ctx context.Context, t *runner.Trial, service string, options ...lab.Option) (*onlooker, error) {
	client, err := t.Connect(options...)
	if err != nil {
		return nil, err
	}
	o := &onlooker{views: await.NewLatest[view]()}
	go func() {
		for instances, err := range r.follow(ctx, client, service) {
			o.views.Set(view{clock.Now(), instances, err})
		}
	}()
	return o, nil
}

// await returns once the onlooker has exactly the sorted addresses, or else when ctx ends.
// The error is the registry's own.
func (o *onlooker) await(ctx context.Context, truth []string) error {
	for o.last.err == nil && !slices.EqualFunc(o.last.instances, truth, isAt) {
		next, err := await.Receive(ctx, o.views)
		if err != nil {
			break
		}
		o.last = next
	}
	return o.last.err
}

// has reports whether the onlooker has exactly the sorted addresses by now.
func (o *onlooker) has(truth ...string) bool {
	select {
	case o.last = <-o.views:
	default:
	}
	return slices.EqualFunc(o.last.instances, truth, isAt)
}

func isAt(instance discovery.Instance, addr string) bool { return instance.Addr == addr }

func (o *onlooker) addresses() []string {
	addresses := make([]string, len(o.last.instances))
	for i, instance := range o.last.instances {
		addresses[i] = instance.Addr
	}
	return addresses
}
