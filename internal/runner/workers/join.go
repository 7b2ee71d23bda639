package workers

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/connect"
	"github.com/etcdlab/etcdlab/internal/client/retry"
	"github.com/etcdlab/etcdlab/session"
)

const (
	// Max is the most workers that a run may have.
	Max = 1000
	// defaultTTL is how long a dead worker goes unnoticed. It leaves time for all to exit within 30 s.
	defaultTTL = 15 * time.Second
	// defaultWait allows for a pod whose node has yet to be started.
	defaultWait = 5 * time.Minute
	// countPause is the time between two counts of the workers that have come.
	countPause = 2 * time.Second
	// leaveLimit bounds each thing that a worker waits for on its way out.
	leaveLimit = 3 * time.Second
)

// Config describes a run.
type Config struct {
	// Prefix ends with a slash, and is the run's alone.
	Prefix string
	Name   string
	Size   int
	// Settings are what every copy must have been given alike. A refusal names the first that differs.
	Settings []Setting
	// Arrived, if set, is told how many workers are there whenever that has changed.
	Arrived func(count int)
	// TTL and Wait replace the defaults. Wait is how long to wait for the next arrival.
	TTL, Wait time.Duration
}

// Setting has the name that users know it by.
type Setting struct{ Name, Value string }

func (c Config) settingsKey() string  { return c.Prefix + "settings" }
func (c Config) leaderKey() string    { return c.Prefix + "leader" }
func (c Config) workerPrefix() string { return c.Prefix + "worker/" }

// RefusedError turns a copy away. The run that it asked for is not affected.
type RefusedError struct{ error }

// Join returns once all the workers have come. The caller must Leave.
func Join(ctx context.Context, client *clientv3.Client, config Config) (*Group, error) {
	host, _ := os.Hostname() // The number and the process ID still tell workers apart without it.
	g := &Group{
		config: config, client: client, keeper: session.NewKeeper(client), self: Worker{Host: host, PID: os.Getpid()},
		peers: map[string]*peer{}, changed: await.NewLatest[struct{}](),
	}
	ttl := cmp.Or(config.TTL, defaultTTL)
	entering, cancel := context.WithTimeout(ctx, ttl)
	defer cancel()
	var err error
	if g.session, err = g.keeper.Open(entering, ttl); err != nil {
		g.keeper.Close()
		return nil, err
	}
	if err := g.enter(entering); err != nil {
		g.close()
		return nil, err
	}
	g.ctx, g.end = context.WithCancelCause(context.Background())
	g.listening.Go(g.listen)
	// The others hear of a failure at once, however long this worker takes to wind up.
	context.AfterFunc(g.ctx, func() { g.sendLastMessage(context.Cause(g.ctx).Error()) })

	waiting, stop := context.WithCancel(ctx)
	counted := make(chan struct{})
	go func() {
		defer close(counted)
		g.countArrivals(waiting)
	}()
	err = g.Barrier(ctx)
	stop()
	<-counted
	if err != nil {
		err = g.Fail(err)
		g.Leave(ctx)
		return nil, err
	}
	return g, nil
}

// enter creates the run if its name is free, and otherwise joins it.
func (g *Group) enter(ctx context.Context) error {
	c, lease := g.config, g.session.Lease()
	settings, _ := json.Marshal(c.Settings) // Strings always encode.
	hello, err := g.encode(message{})
	if err != nil {
		return err
	}
	found, err := g.txn(ctx, []clientv3.Cmp{absent(c.Prefix).WithPrefix()},
		[]clientv3.Op{
			clientv3.OpPut(c.settingsKey(), string(settings), clientv3.WithLease(lease)),
			clientv3.OpPut(c.leaderKey(), hello, clientv3.WithLease(lease)),
		}, clientv3.OpGet(c.settingsKey()))
	if err != nil {
		return err
	}
	// If the reply to an earlier attempt was lost, the key that is there is ours.
	run := firstKey(found, 0)
	if found.Succeeded || run.GetLease() == int64(lease) {
		g.key = c.leaderKey()
		return nil
	}
	if run == nil {
		return c.inUse()
	}
	if err := c.agree(run); err != nil {
		return err
	}

	g.key = c.workerPrefix() + strconv.FormatInt(int64(lease), 16)
	admitted, err := g.txn(ctx, []clientv3.Cmp{
		absent(g.key),
		clientv3.Compare(clientv3.CreateRevision(c.settingsKey()), "=", run.CreateRevision),
		clientv3.Compare(clientv3.Version(c.settingsKey()), "<", c.Size),
		clientv3.Compare(clientv3.Version(c.leaderKey()), "=", 1), // The run has neither begun nor failed.
	}, []clientv3.Op{
		clientv3.OpGet(c.settingsKey()),
		clientv3.OpPut(c.settingsKey(), string(settings), clientv3.WithIgnoreLease()),
		clientv3.OpPut(g.key, hello, clientv3.WithLease(lease)),
	}, clientv3.OpGet(g.key), clientv3.OpGet(c.settingsKey()))
	switch {
	case err != nil:
		return err
	case admitted.Succeeded:
		g.self.Index = int(firstKey(admitted, 0).Version)
		return nil
	case firstKey(admitted, 0) != nil: // The reply to an earlier attempt was lost.
		then, err := g.txn(ctx, nil, []clientv3.Op{clientv3.OpGet(c.settingsKey(), clientv3.WithRev(firstKey(admitted, 0).CreateRevision))})
		if err == nil {
			g.self.Index = int(firstKey(then, 0).Version) - 1
		}
		return err
	case firstKey(admitted, 1).GetVersion() == int64(c.Size):
		return RefusedError{fmt.Errorf("the run %q is in use and has all its %d workers, so this copy is one too many; "+
			"start only as many as --workers says, or choose another --run", c.Name, c.Size)}
	default:
		return c.inUse()
	}
}

func (c Config) inUse() error {
	return RefusedError{fmt.Errorf("the name %q is still in use by a run that is ending; wait %v, or choose another --run", c.Name, 2*defaultTTL)}
}

// agree names the first setting in which this copy differs from the run.
func (c Config) agree(run *mvccpb.KeyValue) error {
	var theirs []Setting
	if json.Unmarshal(run.Value, &theirs) == nil {
		if slices.Equal(theirs, c.Settings) {
			return nil
		}
		for i, own := range c.Settings[:min(len(c.Settings), len(theirs))] {
			if own.Name == theirs[i].Name && own.Value != theirs[i].Value {
				return RefusedError{fmt.Errorf("the run %q is in use by copies whose %s is %q, but this one's is %q; "+
					"start identical copies, or choose another --run", c.Name, own.Name, theirs[i].Value, own.Value)}
			}
		}
	}
	return RefusedError{fmt.Errorf("the name %q is in use by another build of etcdlab; start identical copies, or choose another --run", c.Name)}
}

// countArrivals reports progress until ctx ends. In the leader, it also ends a run whose workers do not come.
func (g *Group) countArrivals(ctx context.Context) {
	wait := cmp.Or(g.config.Wait, defaultWait)
	for count, since := 0, time.Now(); ctx.Err() == nil; _ = await.Sleep(ctx, min(countPause, wait)) {
		got, err := g.txn(ctx, nil, []clientv3.Op{clientv3.OpGet(g.config.settingsKey(), clientv3.WithKeysOnly())})
		if err != nil {
			continue
		}
		if now := int(firstKey(got, 0).GetVersion()); now > count {
			if count, since = now, time.Now(); g.config.Arrived != nil {
				g.config.Arrived(count)
			}
		} else if g.Leads() && count < g.config.Size && time.Since(since) > wait {
			g.end(fmt.Errorf("only %d of %d workers came, and no other for %v; every copy needs the same cluster, --prefix and --run",
				count, g.config.Size, wait))
		}
	}
}

func (g *Group) txn(ctx context.Context, conditions []clientv3.Cmp, then []clientv3.Op, otherwise ...clientv3.Op) (*clientv3.TxnResponse, error) {
	return retry.Send(ctx, g.client, func(ctx context.Context, via *connect.Route) (*clientv3.TxnResponse, error) {
		return via.Txn(ctx).If(conditions...).Then(then...).Else(otherwise...).Commit()
	})
}

func absent(key string) clientv3.Cmp { return clientv3.Compare(clientv3.CreateRevision(key), "=", 0) }

// firstKey returns what one of a transaction's operations read, or nil.
func firstKey(resp *clientv3.TxnResponse, op int) *mvccpb.KeyValue {
	if kvs := resp.Responses[op].GetResponseRange().GetKvs(); len(kvs) > 0 {
		return kvs[0]
	}
	return nil
}
