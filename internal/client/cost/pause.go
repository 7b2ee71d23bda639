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

// A Recovery is what a pause of etcd costs for each pod.
type Recovery struct {
	Connections, Bytes float64
	// Listed says that the pods were sent so much that they must have listed the service again.
	Listed bool
}

// Pause freezes a cluster's leader, or all its members, for 4 s. Meanwhile pods of each library are
// registered under a service of 1,000 instances, and follow it.
func Pause(ctx context.Context, cluster *lab.Lab, everyMember bool, libraries ...recipe.Library) ([]Recovery, error) {
	const pods, instances, pause, aftermath = 6, 1000, 4 * time.Second, 8 * time.Second
	traffic := make([]Traffic, len(libraries))
	var sites []site
	for i, library := range libraries {
		s := newSite(ctx, cluster, library)
		defer s.close()
		if err := s.fleet(pods, instances, &traffic[i]); err != nil {
			return nil, err
		}
		sites = append(sites, s)
	}
	time.Sleep(stockPeriod) // What is opened for the first renewal is no cost of the pause.
	members := cluster.Members()
	if !everyMember {
		leader, err := cluster.Leader(ctx)
		if err != nil {
			return nil, err
		}
		members = []*lab.Member{leader}
	}
	firstLists := make([]int64, len(libraries))
	for i := range traffic {
		firstLists[i] = traffic[i].BytesReceived.Load()
		traffic[i].reset()
	}
	err := together(ctx, len(members), func(ctx context.Context, i int) error {
		if _, err := members[i].Freeze(); err != nil {
			return err
		}
		time.Sleep(pause)
		_, err := members[i].Thaw()
		return errors.Join(err, await.Sleep(ctx, aftermath))
	})
	var recoveries []Recovery
	for i, s := range sites {
		received := traffic[i].BytesReceived.Load()
		// One pod's list would be a sixth of the first lists.
		recoveries = append(recoveries, Recovery{float64(traffic[i].Connections.Load()) / pods, float64(received) / pods, received > firstLists[i]/pods*3/4})
		err = errors.Join(err, context.Cause(s.Context()))
	}
	return recoveries, err
}

// fleet fills a service, and starts pods that join it at different moments of a period of renewal.
func (s site) fleet(pods, instances int, traffic *Traffic) error {
	client, err := s.Connect()
	if err != nil {
		return err
	}
	service := s.Prefix + "api"
	if err := Populate(s.Context(), client, service, 0, instances, 0); err != nil {
		return err
	}
	for i := range pods {
		pod, err := s.process(traffic.Option())
		if err == nil {
			_, err = s.join(pod, service, fmt.Sprintf("10.1.0.%d:80", i))
		}
		if err != nil {
			return err
		}
		time.Sleep(stockPeriod / time.Duration(pods))
	}
	return nil
}
