package fault

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// Lease is somebody's lease, and a client of ours through which to reach it.
type Lease struct {
	Client clientv3.Lease
	ID     clientv3.LeaseID
}

// Revoke ends the lease behind its owner's back, as an operator might. Nothing heals that.
var Revoke = Fault[Lease]{
	Name: "revoke", Verb: "loses its lease",
	inject: func(ctx context.Context, lease Lease) (Incident, error) {
		at := clock.Now()
		_, err := lease.Client.Revoke(ctx, lease.ID)
		if errors.Is(err, rpctypes.ErrLeaseNotFound) {
			err = fmt.Errorf("%w: the lease had already ended", ErrMissed)
		}
		return Incident{Struck: at}, err
	},
}
