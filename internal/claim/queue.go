package claim

import (
	"context"
	"fmt"
	"regexp"
	"strconv"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/etcdlab/etcdlab/session"
)

// Prefix is where a queue's keys are, as in etcd's concurrency package.
func Prefix(name string) string { return name + "/" }

// IsContender reports whether a key is a place in the named queue. It is if it is named after its
// own lease, which data and the keys of nested names are not. A key that has been written again may
// have changed its lease while its holder holds on, so then any name like a lease's counts.
func IsContender(name string, kv *mvccpb.KeyValue) bool {
	return kv.Lease != 0 && string(kv.Key) == queueKey(name, kv.Lease) || kv.Version > 1 && leaseLike.Match(kv.Key[len(Prefix(name)):])
}

var leaseLike = regexp.MustCompile(`^[0-9a-f]{12,16}$`)

func queueKey(name string, lease int64) string { return Prefix(name) + strconv.FormatInt(lease, 16) }

// Queue joins the named queue, and waits until no contender is older.
func Queue(ctx context.Context, s *session.Session, name, value string, manner Manner) (*Claim, error) {
	if name == "" {
		return nil, ErrNoName
	}
	ahead := line{prefix: Prefix(name), blocks: func(kv *mvccpb.KeyValue) bool { return IsContender(name, kv) }}
	return win(ctx, s, queueKey(name, int64(s.Lease())), manner, func(ctx, patient context.Context, c *Claim) error {
		kv, resp, err := c.create(ctx, patient, value, ahead.newest(firstPage))
		if err != nil {
			return err
		}
		if !c.slot.owns(kv) {
			return fmt.Errorf("key %q exists, but not on this session's lease", c.slot.key)
		}
		if string(kv.Value) != value { // left by an earlier call
			if err := c.Set(ctx, value); err != nil {
				return err
			}
		}
		page := unread
		if resp.Succeeded {
			page = resp.Responses[1].GetResponseRange()
		}
		w := c.waiter(ahead, manner)
		err = w.wait(ctx, page)
		c.seen = w.seen
		return err
	})
}
