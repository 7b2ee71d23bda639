package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/lab/proc"
	"github.com/etcdlab/etcdlab/internal/lab/tether"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
)

// childCommand is the first argument of every process in which the lab runs its own binary again.
const childCommand = "__child"

// IsChild reports whether a lab started this process. If so, main must call RunChild and no more.
func IsChild() bool {
	return len(os.Args) == 4 && os.Args[1] == childCommand || tether.IsGuard() || proc.IsHelper()
}

// RunChild runs this process in the role that it was started for, such as a member or a proxy.
func RunChild() error {
	if tether.IsGuard() {
		return tether.RunGuard()
	}
	if proc.IsHelper() {
		return proc.RunHelper()
	}
	switch part, argument := ChildPart(); part {
	case "proxy":
		return runProxy(argument)
	case "member":
		return runMember(argument)
	default:
		return fmt.Errorf("no such child: %q", part)
	}
}

// ChildPart returns a child's role, for the roles that other packages implement.
func ChildPart() (part, argument string) {
	if len(os.Args) != 4 || os.Args[1] != childCommand {
		return "", ""
	}
	return os.Args[2], os.Args[3]
}

// ChildArgs returns the command that runs our own binary again, in the given role.
func ChildArgs(part, argument string) ([]string, error) {
	self, err := os.Executable()
	return []string{self, childCommand, part, argument}, err
}

// StartChild runs our own binary again until the sandbox closes. The child's end of the returned
// connection is its descriptor 3.
func (s *Sandbox) StartChild(part, argument string) (*proc.Process, net.Conn, error) {
	args, err := ChildArgs(part, argument)
	if err != nil {
		return nil, nil, err
	}
	conn, theirs, err := tether.SocketPair()
	if err != nil {
		return nil, nil, err
	}
	defer theirs.Close()
	process, err := s.lab.workspace.Start(proc.Command{Name: "the " + part, Args: args, Files: []*os.File{theirs}})
	if err != nil {
		return nil, nil, errors.Join(err, conn.Close())
	}
	s.OnClose(process.Close)
	return process, conn, nil
}

// Access is what a child needs to reach etcd. It can be sent as JSON, and may hold a password.
type Access struct{ Settings access }

// Access returns the way to the given endpoints, or to the whole cluster if there are none.
func (s *Sandbox) Access(via ...string) Access {
	a := s.access()
	if len(via) > 0 {
		a.Endpoints = via
	}
	return Access{a}
}

// Connect is for the child. The options see the ID of each lease before etcd does, so that a
// parent that is told can revoke the lease even if the child is killed before the reply.
func (a Access) Connect(options ...Option) (*clientv3.Client, error) {
	return a.Settings.connect(context.Background(), append([]Option{announceLeases(func(clientv3.LeaseID) {})}, options...)...)
}

// AdoptRequested is the hook for a child's messages. It has the sandbox revoke each lease that the child asks for.
func (s *Sandbox) AdoptRequested(m wire.Message) error {
	if grant, ok := m.Body.(*pb.LeaseGrantRequest); ok {
		s.adopt(clientv3.LeaseID(grant.ID))
	}
	return nil
}
