// Package lab starts an etcd cluster under chosen conditions, or connects to somebody's, and watches
// over it. It gives each trial a sandbox on that cluster. Everything that it starts or writes is gone
// again when it is closed.
package lab

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/lab/proc"
)

// DefaultPrefix is where etcdlab writes unless it is told otherwise.
const DefaultPrefix = "etcdlab/"

// Config chooses the etcd to work on. The zero Config starts one member of the built-in etcd.
type Config struct {
	// Endpoints, each in a form of the package dial, target a running cluster instead of starting one.
	Endpoints []string
	// Secure and Auth are that cluster's TLS settings and user. Either may be nil.
	Secure *clientv3.SecureConfig
	Auth   *clientv3.AuthConfig
	// Prefix is the parent of every key that the lab writes.
	Prefix string
	// MaxDBSize and MaxDBGrowth limit, in bytes, how far a run may fill that cluster. They default to half
	// and a tenth of its quota. See Lab.Full.
	MaxDBSize, MaxDBGrowth int64
	// Workers is how many processes share the run, and so those limits, or 0 for one alone.
	Workers int

	// EtcdBin is a program to start instead of the built-in etcd.
	EtcdBin string
	Members int
	// Port is the first member's client port, and the others follow it. 0 takes free ones.
	Port int
	// Partitions lets members be isolated, at the price of a proxy between them.
	Partitions bool
	// DiskStalls lets members' disks be stalled, at the price of intercepting every fsync.
	DiskStalls bool
	Conditions Conditions
	// Passwords turns authentication on. The lab makes up a user, and puts it into its Config's Auth.
	Passwords bool
	// BcryptCost, if set, replaces etcd's default cost of hashing a password.
	BcryptCost int
	// TokenTTL, if set, has the members issue JWTs that last this long, in place of simple tokens.
	TokenTTL time.Duration
	// Quota is the members' limit on their database, in bytes. 0 keeps etcd's default.
	Quota int64
	// SurviveCrashes keeps the lab healthy when a member ends by itself, for as long as the others serve.
	SurviveCrashes bool
}

// ours reports whether the lab starts the cluster.
func (c Config) ours() bool { return len(c.Endpoints) == 0 }

// ErrNotOurs refuses to touch the members of a cluster that the lab did not start.
var ErrNotOurs = errors.New("etcdlab harms only members that it started; leave out --endpoints")

// Check fails if the settings make no sense together.
func (c Config) Check() error {
	switch {
	case !c.ours() && (c.Partitions || c.DiskStalls || c.Passwords):
		return ErrNotOurs
	case !c.ours() && c.Conditions != Conditions{}:
		return errors.New("delays and timers apply only to an etcd that etcdlab starts; leave them out, or leave out --endpoints")
	case c.ours() && c.MaxDBSize+c.MaxDBGrowth > 0:
		return errors.New("--max-db-size and --max-db-growth protect a running cluster; name one with --endpoints")
	case c.DiskStalls && proc.CanSlowDisks() != nil:
		return proc.CanSlowDisks()
	case c.Partitions && c.EtcdBin != "":
		return errors.New("only members of the built-in etcd can be cut off from their peers; leave out --etcd-bin, or choose another fault")
	case c.Port+c.Members-1 > math.MaxUint16:
		return fmt.Errorf("%d members need the ports from %d to %d; choose a lower --port", c.Members, c.Port, c.Port+c.Members-1)
	}
	return c.Conditions.check()
}

// Lab is one etcd cluster, watched over for as long as it is open.
type Lab struct {
	config    Config
	id        string
	workspace *proc.Workspace
	endpoints []string
	// clusterID and quota are set only for a cluster that the lab did not start.
	clusterID uint64
	quota     *quotaGuard
	// tokens is the members' auth-token setting.
	tokens string
	admin  *clientv3.Client
	// probe is the health watch's alone, so that its requests go to each member in turn. It does not
	// log in, or a queue of other clients' logins would look like etcd's silence.
	probe     *clientv3.Client
	login     sharedLogin
	sandboxes atomic.Int64

	mu      sync.Mutex // guards the lists, and each member's Process against the health watch
	members []*Member
	proxies []*proc.Process
	// outages counts the callers of ExpectOutage that have not finished.
	outages atomic.Int64

	open  context.Context
	close context.CancelFunc

	healthy context.Context
	giveUp  context.CancelCauseFunc
}

// Open starts etcd, or finds it, and returns once it answers. ctx bounds only that wait.
func Open(ctx context.Context, config Config) (_ *Lab, err error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	if config.ours() {
		config.Auth = nil // a copy of another lab's Config has that lab's user
	}
	l := &Lab{
		config: config, id: strings.ToLower(rand.Text()[:10]),
		endpoints: config.Endpoints,
	}
	if l.workspace, err = proc.NewWorkspace(); err != nil {
		return nil, err
	}
	l.open, l.close = context.WithCancel(context.Background())
	l.healthy, l.giveUp = context.WithCancelCause(context.Background())
	defer func() {
		if err != nil {
			err = errors.Join(err, l.Close())
		}
	}()
	if config.ours() {
		err = l.startCluster(ctx)
	} else {
		err = l.checkEndpoints(ctx)
	}
	if err != nil {
		return nil, err
	}
	if l.admin, err = l.connectInstrument(l.config.Auth); err != nil {
		return nil, explain(err)
	}
	if l.probe, err = l.connectInstrument(nil); err != nil {
		return nil, explain(err)
	}
	if err := l.awaitAnswer(ctx, l.scale(firstAnswerLimit)); err != nil {
		return nil, err
	}
	go l.watchOver()
	if l.quota != nil {
		go l.pollUsage()
	}
	return l, nil
}

// connectInstrument returns a client for the lab's own requests, which bypass the delay of Conditions.RTT.
func (l *Lab) connectInstrument(user *clientv3.AuthConfig) (*clientv3.Client, error) {
	a := l.access()
	a.Auth = user
	if l.config.ours() {
		a.Endpoints = nil
		for _, m := range l.members {
			a.Endpoints = append(a.Endpoints, m.clientAddress)
		}
	}
	return a.connect(l.healthy, l.Instrument(), func(config *clientv3.Config) {
		config.DialTimeout = l.scale(firstAnswerLimit) // it bounds the first login
	})
}

func (l *Lab) scale(limit time.Duration) time.Duration { return l.config.Conditions.Scale(limit) }

// Config returns what the lab was opened with.
func (l *Lab) Config() Config { return l.config }

// Endpoints returns the addresses at which clients reach the cluster.
func (l *Lab) Endpoints() []string { return l.endpoints }

// Close ends the members and removes their data. Sandboxes must be closed first.
func (l *Lab) Close() error {
	l.giveUp(errors.New("the lab is closed"))
	l.close()
	for _, client := range []*clientv3.Client{l.admin, l.probe} {
		if client != nil {
			_ = client.Close()
		}
	}
	for _, m := range l.Members() {
		_ = m.client.Close()
		if m.Process != nil {
			m.Close()
			_ = m.control.Close()
		}
	}
	for _, proxy := range take(&l.mu, &l.proxies) {
		proxy.Close()
	}
	return l.workspace.Close()
}

// Prefix is a child of the configured prefix that no other run uses.
func (l *Lab) Prefix() string { return l.config.Parent() + l.id + "/" }

// pollPause lengthens the pause between two of the lab's own polls for a run of many workers, so
// that all of them together ask no more often than ten would.
func (c Config) pollPause(alone time.Duration) time.Duration {
	return max(alone, alone*time.Duration(c.Workers)/10)
}

// Parent is the configured prefix, with one slash at its end.
func (c Config) Parent() string {
	return strings.TrimSuffix(cmp.Or(c.Prefix, DefaultPrefix), "/") + "/"
}
