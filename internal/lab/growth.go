package lab

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"
)

const (
	// entryOverhead is what etcd stores beside each version of a key: its revision, and the database's header for an entry.
	entryOverhead = 17 + 16
	// replayed is the most revisions, and about the most operations, that Growth has etcd replay. Its work grows with the square of that.
	replayed = 4000
)

// Revision returns etcd's current revision.
func (s *Sandbox) Revision(ctx context.Context) (int64, error) {
	resp, err := s.lab.admin.Get(ctx, s.Prefix, clientv3.WithCountOnly())
	if err != nil {
		return 0, err
	}
	return resp.Header.Revision, nil
}

// Growth returns how many bytes the writes and deletes of the sandbox's keys after a revision have
// added to etcd's database, for each of the operations that made them. They count towards the quota
// until they are compacted.
//
// It replays them, since the size that etcd reports moves by whole pages and follows other people's
// writes too. Of a long history it replays only the end, and takes the rest to be like it. Keys
// count as if they were under DefaultPrefix, so that runs with different prefixes can be compared.
func (s *Sandbox) Growth(ctx context.Context, since, operations int64) (bytes float64, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.lab.scale(time.Minute))
	defer cancel()
	// Only an event can show that a watch has caught up. Its key has a lease so that it goes even if we are killed.
	lease, err := s.lab.admin.Grant(ctx, 60)
	if err != nil {
		return 0, err
	}
	s.adopt(lease.ID)
	marker, err := s.lab.admin.Put(ctx, s.Prefix+"end", "", clientv3.WithLease(lease.ID))
	if err != nil {
		return 0, err
	}
	end := marker.Header.Revision
	revisions := end - since - 1
	sample := max(min(revisions, replayed, revisions*replayed/max(operations, 1)), 1)
	for resp := range s.lab.admin.Watch(ctx, s.Prefix, clientv3.WithPrefix(), clientv3.WithRev(end-min(sample, revisions))) {
		if err := resp.Err(); err != nil {
			return 0, err
		}
		for _, event := range resp.Events {
			if event.Kv.ModRevision >= end {
				return bytes * float64(revisions) / float64(sample*max(operations, 1)), nil
			}
			stored := event.Kv
			if event.Type == mvccpb.DELETE {
				stored = &mvccpb.KeyValue{Key: stored.Key}
			}
			bytes += float64(entryOverhead + proto.Size(stored) - len(s.lab.config.Parent()) + len(DefaultPrefix))
		}
	}
	return 0, errors.Join(errors.New("etcd did not replay its history"), context.Cause(ctx))
}
