// Package reap revokes the leases of this host's dead processes, for "etcdlab reap".
package reap

import (
	"context"
	"log/slog"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/connect"
	"github.com/etcdlab/etcdlab/internal/client/leasefile"
	"github.com/etcdlab/etcdlab/internal/client/leasefile/reaper"
	"github.com/etcdlab/etcdlab/internal/client/retry"
)

// answerLimit is how long etcd may be silent at the start before the user is told.
const answerLimit = 5 * time.Second

// Request says what to reap.
type Request struct {
	Folder leasefile.Folder
	Delay  time.Duration
	Log    *slog.Logger
	// Connect makes the client. With a password it needs an answer from etcd.
	Connect func(context.Context) (*clientv3.Client, error)
	// Explain names the likely cause of a first request's failure.
	Explain func(error) error
}

// Run reaps until ctx ends. It waits for an etcd that is away, but fails if etcd refuses the login.
func (r Request) Run(ctx context.Context) error {
	client, err := r.Connect(ctx)
	for warned := false; err != nil; client, err = r.Connect(ctx) {
		if retry.Refused(err) {
			return r.Explain(err)
		}
		if !warned && ctx.Err() == nil {
			warned = true
			r.Log.Warn("waiting for etcd", "error", r.Explain(err))
		}
		if await.Sleep(ctx, time.Second) != nil {
			return nil
		}
	}
	defer client.Close()
	go r.greet(ctx, client)
	return reaper.Run(ctx, reaper.Config{Folder: r.Folder, Client: client, Delay: r.Delay, Log: r.Log})
}

// greet opens the connection before the first death needs it, and shows a wrong address or certificate now.
func (r Request) greet(ctx context.Context, client *clientv3.Client) {
	asking, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	_, err := retry.Send(asking, client, func(ctx context.Context, via *connect.Route) (*clientv3.LeaseTimeToLiveResponse, error) {
		return via.TimeToLive(ctx, clientv3.NoLease)
	})
	if err == nil {
		r.Log.Info("watching", "folder", r.Folder)
	} else if ctx.Err() == nil {
		r.Log.Warn("waiting for etcd", "error", r.Explain(err))
	}
}
