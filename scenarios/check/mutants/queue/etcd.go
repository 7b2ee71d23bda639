package main

import (
	"context"
	"errors"
	"log"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

// retryPause separates two tries of anything.
const retryPause = 100 * time.Millisecond

// etcd is a connection to one member at a time.
type etcd struct {
	endpoints []string
	limit     time.Duration
	dials     atomic.Int64
	client    atomic.Pointer[clientv3.Client]
}

// dial connects to the next endpoint, and closes the connection before it.
func (e *etcd) dial() {
	reconnect := backoff.Config{BaseDelay: retryPause, Multiplier: 1.6, MaxDelay: e.limit}
	client, err := clientv3.New(clientv3.Config{
		Endpoints:       []string{e.endpoints[int(e.dials.Add(1)-1)%len(e.endpoints)]},
		Logger:          zap.NewNop(),
		MaxUnaryRetries: 1, // that is one attempt
		DialOptions:     []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: time.Second})},
	})
	if err != nil {
		log.Fatal(err)
	}
	if old := e.client.Swap(client); old != nil {
		go old.Close()
	}
}

// call makes one request with a time limit. After a failure it leaves the connection, which may
// have died unnoticed, or lead to a member that is cut off.
func call[T any](ctx context.Context, e *etcd, request func(context.Context, *clientv3.Client) (T, error)) (T, error) {
	limited, cancel := context.WithTimeout(ctx, e.limit)
	defer cancel()
	client := e.client.Load()
	reply, err := request(limited, client)
	if err != nil && ctx.Err() == nil && !errors.Is(err, rpctypes.ErrLeaseNotFound) && client == e.client.Load() {
		log.Print(err)
		e.dial()
	}
	return reply, err
}

func (e *etcd) get(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	return call(ctx, e, func(ctx context.Context, c *clientv3.Client) (*clientv3.GetResponse, error) {
		return c.Get(ctx, key, options...)
	})
}

// deleted waits for the key's deletion after a revision. It returns false if the watch ends first.
func (e *etcd) deleted(ctx context.Context, key string, after int64) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for reply := range e.client.Load().Watch(ctx, key, clientv3.WithRev(after+1), clientv3.WithFilterPut()) {
		if len(reply.Events) > 0 {
			return true
		}
	}
	return false
}

// sleep returns false if the context has ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
