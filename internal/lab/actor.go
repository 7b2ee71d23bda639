package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/proc"
	"github.com/etcdlab/etcdlab/internal/tether"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// MaxActors caps the actor processes that live at once, at about 16 MiB each.
const MaxActors = 128

// Role is code that runs in a process of its own, so that it can really be killed or frozen.
// P is its parameters, which travel as JSON.
type Role[P any] struct{ name string }

// Stage is what a role has to work with.
type Stage struct {
	*Line
	Client *clientv3.Client
	*lastLease
}

// Actor is a running role.
type Actor struct {
	*proc.Process
	*Line
	// Renewals holds the moment of the latest acknowledged renewal of any of the actor's leases.
	Renewals await.Latest[clock.Instant]
	lastLease
}

type lastLease struct{ id atomic.Int64 }

// Lease returns the lease that the actor asked for last.
func (l *lastLease) Lease() clientv3.LeaseID { return clientv3.LeaseID(l.id.Load()) }

// briefing is the first thing that an actor reads. It may hold a password, so it does not go on
// the command line or in the environment, where others could read it.
type briefing struct {
	Access access
	Params json.RawMessage
}

var roles = map[string]func(context.Context, Stage, json.RawMessage) error{}

// NewRole defines a role. Call it in a package-level declaration, so that the child knows it too.
// The process exits when play returns.
func NewRole[P any](name string, play func(context.Context, Stage, P) error) Role[P] {
	if roles[name] != nil {
		panic("two roles are named " + name)
	}
	roles[name] = func(ctx context.Context, stage Stage, encoded json.RawMessage) error {
		var params P
		if err := json.Unmarshal(encoded, &params); err != nil {
			return err
		}
		return play(ctx, stage, params)
	}
	return Role[P]{name}
}

// Start runs the role until it ends or the sandbox closes. Its client goes via the given endpoints,
// or straight to the cluster if there are none.
func (r Role[P]) Start(sandbox *Sandbox, params P, via ...string) (*Actor, error) {
	encoded, err := json.Marshal(params)
	if err != nil {
		return nil, err
	}
	brief := briefing{Access: sandbox.access(), Params: encoded}
	if len(via) > 0 {
		brief.Access.Endpoints = via
	}
	return sandbox.startActor(r.name, brief)
}

func (s *Sandbox) startActor(role string, brief briefing) (*Actor, error) {
	args, err := ChildArgs("actor", role)
	if err != nil {
		return nil, err
	}
	if !s.lab.actors.TryAcquire(1) {
		return nil, fmt.Errorf("more than %d actors at once", MaxActors)
	}
	makeRoom := sync.OnceFunc(func() { s.lab.actors.Release(1) })
	s.OnClose(makeRoom)
	conn, theirs, err := tether.SocketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	s.OnClose(func() { _ = conn.Close() })
	process, err := s.lab.workspace.Start(proc.Command{Name: "the " + role, Args: args, Files: []*os.File{theirs}})
	if err != nil {
		return nil, err
	}
	actor := &Actor{Process: process, Renewals: await.NewLatest[clock.Instant]()}
	actor.Line = newLine(conn, process.Wait)
	heardAll := make(chan struct{})
	go func() {
		defer close(heardAll)
		defer makeRoom()
		defer conn.Close()
		actor.listen(s.ctx, json.NewDecoder(conn), func(news message) {
			if news.Lease != 0 {
				s.adopt(news.Lease)
				actor.id.Store(int64(news.Lease))
			} else {
				actor.Renewals.Set(news.Renewed)
			}
		})
	}()
	s.OnClose(func() {
		process.Close()
		<-heardAll
	})
	return actor, json.NewEncoder(conn).Encode(brief)
}

// runActor is the child's side.
func runActor(role string) error {
	conn, err := net.FileConn(os.NewFile(3, "line"))
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(conn)
	var brief briefing
	if err := decoder.Decode(&brief); err != nil {
		return err
	}
	line := newLine(conn, func() error { return errHungUp })
	ctx := line.listenToLab(decoder)
	last := new(lastLease)
	client, err := brief.Access.connect(ctx,
		announceLeases(func(lease clientv3.LeaseID) {
			last.id.Store(int64(lease))
			_ = line.send(message{Lease: lease})
		}),
		OnRenewal(func(at clock.Instant) { _ = line.send(message{Renewed: at}) }))
	if err != nil {
		return err
	}
	return roles[role](ctx, Stage{Line: line, Client: client, lastLease: last}, brief.Params)
}
