package cost

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/recipe"
	"github.com/etcdlab/etcdlab/internal/lab"
)

// A Role is what an idle pod does.
type Role struct {
	Name string
	// Max is the most requests that ours may make, as a multiple of stock's.
	Max float64
	// start takes up the role under a name, and returns what says whether the pod still has it.
	start func(s site, pod recipe.Process, name string) (lost func() error, err error)
}

// Roles are those that are measured.
var Roles = []Role{
	{"session", maxIdleSession, func(s site, pod recipe.Process, name string) (func() error, error) {
		session, err := pod.Open(s.Context(), ttl)
		if err != nil {
			return nil, err
		}
		return session.Err, recipe.Lock.Turn(s.Context(), session, name, LongHold) // What a hold sets up may stay.
	}},
	{"holder", maxIdleRole, holding(recipe.Lock)},
	{"waiter", maxIdleRole, waiting(recipe.Lock)},
	{"leader", maxIdleRole, holding(recipe.Campaign)},
	{"candidate", maxIdleRole, waiting(recipe.Campaign)},
	{"instance that follows", maxIdleRole, func(s site, pod recipe.Process, name string) (func() error, error) {
		registration, err := s.join(pod, name, "10.1.0.1:80")
		return registration.Err, err
	}},
}

func holding(enter recipe.Entry) func(site, recipe.Process, string) (func() error, error) {
	return func(s site, pod recipe.Process, name string) (func() error, error) {
		session, err := pod.Open(s.Context(), ttl)
		if err != nil {
			return nil, err
		}
		hold, err := enter(session, s.Context(), name)
		return hold.Err, err
	}
}

func waiting(enter recipe.Entry) func(site, recipe.Process, string) (func() error, error) {
	return func(s site, pod recipe.Process, name string) (func() error, error) {
		holder, err := s.process()
		if err == nil {
			_, err = holding(enter)(s, holder, name)
		}
		if err != nil {
			return nil, err
		}
		session, err := pod.Open(s.Context(), ttl)
		if err != nil {
			return nil, err
		}
		s.background("a wait", func(ctx context.Context) error {
			_, err := enter(session, ctx, name)
			return err
		})
		return session.Err, nil
	}
}

// join has a pod register under a service and follow it, and returns once the pod has its first list.
func (s site) join(pod recipe.Process, service, addr string) (recipe.Hold, error) {
	registration, err := pod.Register(s.Context(), service, addr, ttl)
	if err != nil {
		return registration, err
	}
	listed := await.NewLatest[int]()
	s.background("a follower", func(ctx context.Context) error {
		for instances, err := range pod.Follow(ctx, service) {
			if err != nil {
				return err
			}
			listed.Set(instances)
		}
		return nil
	})
	_, err = await.Receive(s.Context(), listed)
	return registration, err
}

const (
	idlePods = 5
	// stockPeriod is how often stock renews. The pods start spread over one, so that the figure does not depend on where the window falls.
	stockPeriod = 3500 * time.Millisecond
	// settle leaves out what a library does only after it has started.
	settle = 6 * time.Second
	// idleWindow is long enough for a chore that comes every half minute.
	idleWindow = 10 * stockPeriod
)

// Idle returns the requests a second of a pod that has a role, a client of its own and a TTL of 10 s, while nothing
// happens. It takes 45 s. The cluster should have no writes meanwhile, since silence is what a library has to check on.
func Idle(ctx context.Context, cluster *lab.Lab, library recipe.Library, role Role) (float64, error) {
	s := newSite(ctx, cluster, library)
	defer s.close()
	var traffic Traffic
	var pods []func() error
	for i := range idlePods {
		pod, err := s.process(traffic.Option())
		if err != nil {
			return 0, err
		}
		lost, err := role.start(s, pod, fmt.Sprint(s.Prefix, i))
		if err != nil {
			return 0, err
		}
		pods = append(pods, lost)
		time.Sleep(stockPeriod / idlePods)
	}
	time.Sleep(settle)
	traffic.reset()
	began := time.Now()
	err := await.Sleep(s.Context(), idleWindow)
	for _, lost := range pods {
		err = errors.Join(err, lost())
	}
	return float64(traffic.Requests.Load()) / idlePods / time.Since(began).Seconds(), err
}
