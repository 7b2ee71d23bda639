package lab

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
)

// Compact keeps about the last keep revisions until ctx ends, so that a long run does not fill
// etcd. It leaves alone a cluster that the lab did not start, whose history is not ours.
func (l *Lab) Compact(ctx context.Context, keep int64) {
	if !l.config.ours() {
		return
	}
	for compacted := int64(0); await.Sleep(ctx, time.Second) == nil; {
		response, err := l.admin.Get(ctx, l.Prefix(), clientv3.WithCountOnly(), clientv3.WithSerializable())
		if err != nil || response.Header.GetRevision()-compacted < 2*keep {
			continue
		}
		if _, err := l.admin.Compact(ctx, response.Header.GetRevision()-keep); err == nil {
			compacted = response.Header.GetRevision() - keep
		}
	}
}
