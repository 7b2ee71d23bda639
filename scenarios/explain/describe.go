package explain

import (
	"fmt"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/etcdlab/etcdlab/internal/words"
)

// These put etcd's messages into words.

func describeRequest(request any) string {
	switch r := request.(type) {
	case *pb.PutRequest:
		return "put " + describePair(r.Key, r.Value) + words.When(r.Lease != 0, ", on "+describeLease(r.Lease))
	case *pb.RangeRequest:
		newest := r.SortTarget == pb.RangeRequest_CREATE && r.SortOrder == pb.RangeRequest_DESCEND
		return "get " + describeKeys(r.Key, r.RangeEnd) +
			words.When(r.Revision > 0, fmt.Sprint(" as of revision ", r.Revision)) +
			words.When(r.MaxCreateRevision > 0, fmt.Sprint(" created up to revision ", r.MaxCreateRevision)) +
			words.When(newest, ", newest first")
	case *pb.DeleteRangeRequest:
		return "delete " + describeKeys(r.Key, r.RangeEnd)
	case *pb.TxnRequest:
		return describeTxn(r)
	case *pb.CompactionRequest:
		return fmt.Sprint("compact at revision ", r.Revision)
	case *pb.LeaseGrantRequest:
		return fmt.Sprintf("grant a lease with a TTL of %d s", r.TTL)
	case *pb.LeaseRevokeRequest:
		return "revoke " + describeLease(r.ID)
	default:
		return fmt.Sprintf("%T", request)
	}
}

func describeTxn(txn *pb.TxnRequest) string {
	var lines []string
	for i, c := range txn.Compare {
		lines = append(lines, pad(words.When(i == 0, "if")+words.When(i > 0, "and"), 5)+describeCompare(c))
	}
	branch := func(word string, ops []*pb.RequestOp) {
		for i, op := range ops {
			var request any = op.GetRequestTxn()
			switch op := op.Request.(type) {
			case *pb.RequestOp_RequestPut:
				request = op.RequestPut
			case *pb.RequestOp_RequestRange:
				request = op.RequestRange
			case *pb.RequestOp_RequestDeleteRange:
				request = op.RequestDeleteRange
			}
			lines = append(lines, pad(words.When(i == 0, word), 5)+describeRequest(request))
		}
	}
	branch("then", txn.Success)
	branch("else", txn.Failure)
	return "txn " + strings.Join(lines, "\n    ")
}

func describeCompare(c *pb.Compare) string {
	if c.Target == pb.Compare_CREATE && c.Result == pb.Compare_EQUAL && c.GetCreateRevision() == 0 {
		return fmt.Sprintf("%s does not exist", c.Key)
	}
	relation := map[pb.Compare_CompareResult]string{pb.Compare_EQUAL: "=", pb.Compare_NOT_EQUAL: "≠", pb.Compare_LESS: "<", pb.Compare_GREATER: ">"}
	// Only the target's own field is set.
	operand := string(c.GetValue()) + words.When(c.Target != pb.Compare_VALUE, fmt.Sprint(c.GetCreateRevision()+c.GetModRevision()+c.GetVersion()+c.GetLease()))
	return fmt.Sprintf("%s(%s) %s %s", strings.ToLower(c.Target.String()), c.Key, relation[c.Result], operand)
}

func describeReply(reply any) string {
	switch r := reply.(type) {
	case *pb.RangeResponse:
		return describeFound(r) + fmt.Sprintf(" (etcd is at revision %d)", r.Header.Revision)
	case *pb.PutResponse:
		return fmt.Sprint("done, at revision ", r.Header.Revision)
	case *pb.DeleteRangeResponse:
		return fmt.Sprintf("%d deleted, at revision %d", r.Deleted, r.Header.Revision)
	case *pb.TxnResponse:
		text := words.When(r.Succeeded, `true, so "then" ran`) + words.When(!r.Succeeded, `false, so "then" did not run`)
		for _, op := range r.Responses {
			if found := op.GetResponseRange(); found != nil {
				text += "; found " + describeFound(found)
			}
		}
		return text
	case *pb.LeaseGrantResponse:
		return fmt.Sprintf("%s, with %d s to live", describeLease(r.ID), r.TTL)
	case *pb.LeaseKeepAliveResponse:
		return fmt.Sprintf("%d s to live", r.TTL)
	default:
		return "done"
	}
}

func describeFound(r *pb.RangeResponse) string {
	var found []string
	for _, kv := range r.Kvs {
		if len(r.Kvs) == 1 {
			return describePair(kv.Key, kv.Value) + words.When(len(kv.Value) > 0, fmt.Sprint(", mod ", kv.ModRevision))
		}
		found = append(found, string(kv.Key))
	}
	return strings.Join(found, ", ") + words.When(found == nil, "nothing")
}

// describeWatch has no words for the stream's housekeeping.
func describeWatch(r *pb.WatchCreateRequest) string {
	if r == nil {
		return ""
	}
	return "watch " + describeKeys(r.Key, r.RangeEnd) +
		words.When(len(r.Filters) == 1 && r.Filters[0] == pb.WatchCreateRequest_NOPUT, " for its deletion") +
		words.When(r.StartRevision > 0, fmt.Sprint(", from revision ", r.StartRevision))
}

func describeEvent(event *mvccpb.Event) string {
	return fmt.Sprintf("event at revision %d: %s %s",
		event.Kv.ModRevision, strings.ToLower(event.Type.String()), describePair(event.Kv.Key, event.Kv.Value))
}

func describePair(key, value []byte) string {
	return string(key) + words.When(len(value) > 0, " = "+string(value))
}

// describeKeys writes a prefix with a star, and any other range by its first and last key.
func describeKeys(key, end []byte) string {
	if last, closed := strings.CutSuffix(string(end), "\x00"); closed {
		return string(key) + " to " + last
	}
	return string(key) + words.When(len(end) > 0, "*")
}

func describeLease(id int64) string { return fmt.Sprintf("lease %x", id) }
