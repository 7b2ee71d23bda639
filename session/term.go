package session

import (
	"context"
	"errors"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
)

// A termReader asks a majority of etcd's members for the current Raft term.
//
// A leader renews leases without asking its peers, so it goes on for a while after it has been
// replaced. A renewal therefore counts only if its term is no older than the one that a majority
// confirms after it was sent. Any later leader then takes office after the renewal was sent, and
// gives the lease a whole TTL from then. This depends on none of etcd's timers.
type termReader struct {
	conn grpc.ClientConnInterface
	// calls are the ways to ask that have not been ruled out, cheapest first.
	calls []func(context.Context) (*pb.ResponseHeader, error)
	// mayMeetOld is set on 3.5, which has members of 3.4 beside it during an upgrade.
	mayMeetOld bool
	versions   map[uint64]string // by member
}

// maxVersionAsks is enough for gRPC to come round to each member.
const maxVersionAsks = 10

// newTermReader also renews the client's token, if that has expired and etcd wants one for renewals.
func newTermReader(ctx context.Context, conn grpc.ClientConnInterface) (*termReader, error) {
	r := &termReader{conn: conn, versions: map[uint64]string{}}
	r.calls = append(r.calls, r.listMembers, r.countKey, r.commitNothing)
	version, err := r.askVersion(ctx)
	r.mayMeetOld = strings.HasPrefix(version, "3.5.")
	if isOld(version) {
		r.calls = r.calls[1:]
	}
	return r, err
}

// isOld reports whether a member lists the others from memory, whatever it is asked for.
func isOld(version string) bool { return strings.HasPrefix(version, "3.4.") }

// askVersion notes and returns the version of the member that answers.
func (r *termReader) askVersion(ctx context.Context) (string, error) {
	status, err := pb.NewMaintenanceClient(r.conn).Status(ctx, &pb.StatusRequest{})
	if err != nil && !denied(err) { // early releases of 3.6 tell only root
		return "", err
	}
	r.versions[status.GetHeader().GetMemberId()] = status.GetVersion()
	return status.GetVersion(), nil
}

func (r *termReader) read(ctx context.Context) (uint64, error) {
	for {
		header, err := r.calls[0](ctx)
		switch {
		case err == nil && header.GetRaftTerm() > 0:
			return header.GetRaftTerm(), nil
		case err != nil && !denied(err):
			return 0, err
		case len(r.calls) == 1:
			return 0, errors.Join(errors.New("etcd does not tell its Raft term"), err)
		}
		r.calls = r.calls[1:]
	}
}

// listMembers needs no permission. A gRPC proxy answers it by itself, with no header.
func (r *termReader) listMembers(ctx context.Context) (*pb.ResponseHeader, error) {
	resp, err := pb.NewClusterClient(r.conn).MemberList(ctx, &pb.MemberListRequest{Linearizable: true})
	header := resp.GetHeader()
	if header == nil || !r.mayMeetOld {
		return header, err
	}
	for range maxVersionAsks {
		if version := r.versions[header.MemberId]; isOld(version) {
			break
		} else if version != "" {
			return header, nil
		}
		if _, err := r.askVersion(ctx); err != nil {
			return nil, err
		}
	}
	return nil, nil //nolint:nilnil // no header rules this call out
}

// countKey is refused to a user who may read only some keys.
func (r *termReader) countKey(ctx context.Context) (*pb.ResponseHeader, error) {
	resp, err := pb.NewKVClient(r.conn).Range(ctx, &pb.RangeRequest{Key: []byte{0}, CountOnly: true})
	return resp.GetHeader(), err
}

// commitNothing needs no permission either. It changes no key, but goes through the Raft log.
func (r *termReader) commitNothing(ctx context.Context) (*pb.ResponseHeader, error) {
	nested := &pb.RequestOp{Request: &pb.RequestOp_RequestTxn{RequestTxn: &pb.TxnRequest{}}}
	resp, err := pb.NewKVClient(r.conn).Txn(ctx, &pb.TxnRequest{Success: []*pb.RequestOp{nested}})
	return resp.GetHeader(), err
}

func denied(err error) bool { return errors.Is(rpctypes.Error(err), rpctypes.ErrPermissionDenied) }
