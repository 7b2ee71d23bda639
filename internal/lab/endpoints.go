package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
)

// checkEndpoints tries each endpoint on its own. A client would pass over a bad one in silence, or
// stall on it at every few requests, and either would be measured as the cluster's doing.
func (l *Lab) checkEndpoints(ctx context.Context) (err error) {
	clusters, errs := make([]uint64, len(l.endpoints)), make([]error, len(l.endpoints))
	usages := make([]dbUsage, len(l.endpoints))
	var checks sync.WaitGroup
	for i, endpoint := range l.endpoints {
		checks.Go(func() { clusters[i], usages[i], errs[i] = l.checkEndpoint(ctx, endpoint) })
	}
	checks.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	good := slices.Index(errs, nil)
	for i, endpoint := range l.endpoints {
		switch {
		case good < 0:
			return fmt.Errorf("%s: %w", endpoint, errs[i])
		case errs[i] != nil:
			return fmt.Errorf("%s serves, but %s does not, so repair it or leave it out of --endpoints: %w", l.endpoints[good], endpoint, errs[i])
		case clusters[i] != clusters[good]:
			return fmt.Errorf("%s and %s belong to different clusters; give the --endpoints of one", l.endpoints[good], endpoint)
		}
	}
	l.clusterID = clusters[good]
	l.quota, err = newQuotaGuard(l.config, usages)
	return err
}

// checkEndpoint reads the prefix through one endpoint, and returns the ID of its cluster and how full it is.
func (l *Lab) checkEndpoint(ctx context.Context, endpoint string) (cluster uint64, _ dbUsage, err error) {
	a := l.access()
	a.Endpoints = []string{endpoint}
	if !a.answers(ctx, firstAnswerLimit) {
		return 0, dbUsage{}, a.diagnose(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, firstAnswerLimit)
	defer cancel()
	client, err := a.connect(ctx)
	if err != nil {
		return 0, dbUsage{}, explain(err)
	}
	defer client.Close()
	for {
		// Unlike the client's own Get, this does not hide a missing leader behind retries.
		response, err := pb.NewKVClient(client.ActiveConnection()).Range(clientv3.WithRequireLeader(ctx),
			&pb.RangeRequest{Key: []byte(l.Prefix()), RangeEnd: []byte(clientv3.GetPrefixRangeEnd(l.Prefix()))})
		if err == nil {
			return response.GetHeader().GetClusterId(), l.firstUsage(ctx, client, endpoint), nil
		}
		if !errors.Is(err, rpctypes.ErrGRPCNoLeader) || await.Sleep(ctx, probePause) != nil {
			return 0, dbUsage{}, explain(err)
		}
	}
}
