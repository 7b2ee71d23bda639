package explain

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/lab"
)

const (
	// shortTTL is for a lease that is going to expire, and longTTL for the others.
	shortTTL = 3 * time.Second
	longTTL  = time.Minute
)

// demo is where a topic plays.
type demo struct {
	ctx        context.Context
	lab        *lab.Lab
	sandbox    *lab.Sandbox
	transcript *transcript
	clients    []*client
	// viewer reads what is shown after each step. Its own requests are not.
	viewer *clientv3.Client
	views  []func() (string, error)
}

func (d *demo) open(showMembers bool) (err error) {
	if d.viewer, err = d.connect(); err != nil {
		return err
	}
	for _, p := range d.clients {
		if err := p.connect(); err != nil {
			return err
		}
	}
	d.views = append(d.views, (&keyView{demo: d}).show)
	if showMembers {
		d.views = append(d.views, (&memberView{demo: d}).show)
	}
	return nil
}

// connect returns a client whose keys all lie under the sandbox's prefix.
func (d *demo) connect(options ...lab.Option) (*clientv3.Client, error) {
	client, err := d.sandbox.Connect(options...)
	if err == nil {
		d.sandbox.Confine(client)
	}
	return client, err
}

// awaitKeys waits until exactly n keys have the prefix.
func (d *demo) awaitKeys(prefix string, n int64) error {
	for {
		resp, err := d.viewer.Get(d.ctx, prefix, clientv3.WithPrefix(), clientv3.WithCountOnly())
		if err != nil || resp.Count == n {
			return err
		}
		if err := await.Sleep(d.ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
}
