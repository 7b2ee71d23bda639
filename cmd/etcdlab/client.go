package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/etcdlab/etcdlab/internal/lab"
)

// answerLimit is how long a plain client waits for an answer that etcd can give at once.
const answerLimit = 5 * time.Second

// plainClient returns a client that is made as users make theirs, with none of the lab's additions.
func plainClient(ctx context.Context, spec clientv3.ConfigSpec) (*clientv3.Client, error) {
	client, err := newPlainClient(ctx, spec)
	if err != nil {
		return nil, unreachable(ctx, spec, err)
	}
	return client, nil
}

// newPlainClient is plainClient with etcd's own error.
func newPlainClient(ctx context.Context, spec clientv3.ConfigSpec) (*clientv3.Client, error) {
	spec.DialTimeout = answerLimit
	config, err := clientv3.NewClientConfig(&spec, zap.NewNop())
	if err != nil {
		return nil, err
	}
	// ctx may cut the login short, but the client must outlive it in order to clean up.
	life, abandon := context.WithCancel(context.Background())
	defer context.AfterFunc(ctx, abandon)()
	config.Context, config.Logger = life, zap.NewNop()
	return clientv3.New(*config)
}

// unreachable explains why a first request failed.
func unreachable(ctx context.Context, spec clientv3.ConfigSpec, err error) error {
	if ctx.Err() == nil {
		err = lab.Diagnose(ctx, spec, err)
	}
	return cannotMeasure(fmt.Errorf("%s: %w", strings.Join(spec.Endpoints, ","), err))
}
