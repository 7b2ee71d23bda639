package locks

import (
	"context"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/claim"
)

// A Contender holds a lock or waits for it.
type Contender struct {
	Key   string
	Lease clientv3.LeaseID
	// Token is the key's create revision.
	Token Token
	// Value is what the contender gave to [WithValue], or campaigned with. It may be any bytes.
	Value string
	// Shared is true for a reader of an [RW].
	Shared bool
	// Holds is true if nobody is in the contender's way, whether or not it has heard so yet.
	Holds bool
}

// Contenders lists the holders of a name and then its waiters, in the order of their turns, as of one revision.
// It finds every lock of this package, elections, concurrency.Mutex and "etcdctl lock".
// Callers that wait behind another on their own session have no key yet, and nor do the waiters of a [NewCAS].
func Contenders(ctx context.Context, kv clientv3.KV, name string) ([]Contender, error) {
	keys, err := claim.List(ctx, kv, name)
	if err != nil {
		return nil, fmt.Errorf("list the contenders for %q: %w", name, err)
	}
	contenders := make([]Contender, len(keys))
	onlyReaders := true
	for i, key := range keys {
		shared := claim.IsReader(name, key)
		onlyReaders = onlyReaders && shared
		contenders[i] = Contender{
			Key: string(key.Key), Lease: clientv3.LeaseID(key.Lease), Token: Token(key.CreateRevision),
			Value: claim.Value(key), Shared: shared, Holds: i == 0 || onlyReaders,
		}
	}
	return contenders, nil
}
