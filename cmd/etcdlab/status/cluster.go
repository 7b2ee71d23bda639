package status

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/etcdlab/etcdlab/internal/words"
)

const (
	// memberLimit is how long a member may take to say how it is.
	memberLimit = 2 * time.Second
	// defaultQuota is etcd's. Before 3.6 a member does not tell its own.
	defaultQuota = 2 << 30
	nearQuota    = 0.8
)

// health is what the members say of themselves.
type health struct {
	trouble []Trouble
	answers bool // whether any does
}

// A reply is what came back from one address. A member that refuses to tell its status has still answered.
type reply struct {
	address string
	silent  bool
	status  *pb.StatusResponse
	members []*pb.Member
}

// checkCluster starts to ask the members, and returns a function that waits for the outcome.
func checkCluster(ctx context.Context, client *clientv3.Client) func() health {
	outcome := sync.OnceValue(func() health { return judge(askMembers(ctx, client)) })
	go outcome()
	return outcome
}

// askMembers asks the client's endpoints, and then each member that was not among them, at the address that it advertises.
func askMembers(ctx context.Context, client *clientv3.Client) []reply {
	replies := askAll(ctx, client, client.Endpoints())
	var rest []string
	for _, m := range membersIn(replies) {
		if len(m.ClientURLs) == 0 || slices.ContainsFunc(replies, func(r reply) bool { return r.status.GetHeader().GetMemberId() == m.ID || r.is(m) }) {
			continue
		}
		// Without a scheme the client keeps its own TLS settings, so a token never travels in plain text because of a URL.
		rest = append(rest, withoutScheme(m.ClientURLs[0]))
	}
	return append(replies, askAll(ctx, client, rest)...)
}

func withoutScheme(url string) string {
	return strings.TrimPrefix(strings.TrimPrefix(url, "http://"), "https://")
}

func (r reply) is(m *pb.Member) bool {
	return slices.ContainsFunc(m.ClientURLs, func(url string) bool { return withoutScheme(url) == r.address })
}

func membersIn(replies []reply) []*pb.Member {
	for _, r := range replies {
		if r.members != nil {
			return r.members
		}
	}
	return nil
}

func askAll(ctx context.Context, client *clientv3.Client, addresses []string) []reply {
	ctx, cancel := context.WithTimeout(ctx, memberLimit)
	defer cancel()
	replies := make([]reply, len(addresses))
	var asking sync.WaitGroup
	for i, address := range addresses {
		asking.Go(func() { replies[i] = askOne(ctx, client, address) })
	}
	asking.Wait()
	return replies
}

// askOne needs no quorum. A member's status has the alarms too, whereas listing them goes through Raft's log.
func askOne(ctx context.Context, client *clientv3.Client, address string) reply {
	r := reply{address: address, silent: true}
	conn, err := client.Dial(address)
	if err != nil {
		return r
	}
	defer conn.Close()
	r.status, err = pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{})
	if code := grpcstatus.Code(err); code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Canceled {
		return r
	}
	list, _ := pb.NewClusterClient(conn).MemberList(ctx, &pb.MemberListRequest{})
	r.silent, r.members = false, list.GetMembers()
	return r
}

func judge(replies []reply) (h health) {
	add := func(kind, format string, args ...any) {
		if t := (Trouble{Kind: kind, Message: fmt.Sprintf(format, args...)}); !slices.ContainsFunc(h.trouble, func(told Trouble) bool { return told.Message == t.Message }) {
			h.trouble = append(h.trouble, t)
		}
	}
	if h.answers = slices.ContainsFunc(replies, func(r reply) bool { return !r.silent }); !h.answers {
		return h // The request's own error says why.
	}
	members := membersIn(replies)
	for _, r := range replies {
		who := "The member at " + printable(r.address)
		if i := slices.IndexFunc(members, r.is); i >= 0 {
			who = fmt.Sprintf("Member %s at %s", printable(members[i].Name), printable(r.address))
		}
		switch {
		case r.silent:
			add("member", "%s does not answer from here.", who)
			continue
		case r.status == nil:
			add("hidden", "This user may not ask for a member's status, so alarms and the database's size are not known.")
			continue
		case r.status.Leader == 0:
			add("no-leader", "%s has no leader. Without a quorum no lock changes hands, and no lease is renewed.", who)
		}
		for _, said := range r.status.Errors {
			if strings.Contains(said, pb.AlarmType_NOSPACE.String()) {
				add("alarm", "The alarm NOSPACE is raised, so nobody can take a lock or a lease. Compact, defragment, and then disarm it.")
			} else if strings.Contains(said, "alarm") {
				add("alarm", "An alarm is raised: %s.", words.OneLine(said))
			}
		}
		size, quota, which := r.status.DbSize, r.status.DbSizeQuota, "its quota"
		if quota == 0 && size <= defaultQuota {
			quota, which = defaultQuota, "etcd's default quota"
		}
		if quota > 0 && float64(size) >= nearQuota*float64(quota) {
			add("quota", "%s has a database of %s, which is %d%% of %s. %s of that is in use.", who,
				humanize.IBytes(uint64(size)), 100*size/quota, which, humanize.IBytes(uint64(r.status.DbSizeInUse)))
		}
	}
	return h
}
