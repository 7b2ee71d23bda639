package wire

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3election/v3electionpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3lock/v3lockpb"
	"google.golang.org/protobuf/proto"
)

// IsReply reports whether etcd sent the message.
func (m Message) IsReply() bool { return !strings.HasSuffix(nameOf(m.Body), "Request") }

func nameOf(body proto.Message) string { return string(proto.MessageName(body).Name()) }

// Kind says what sort of message this is, without its keys and revisions: "txn-put" for a request,
// and "txn-put-failed" for one of the replies to it.
func (m Message) Kind() string {
	if !m.IsReply() {
		return requestKind(m.Body)
	}
	outcome := "ok"
	switch reply := m.Body.(type) {
	case *pb.WatchResponse:
		if reply.Canceled && reply.CompactRevision == 0 && reply.CancelReason == "" {
			return "unwatch-ok"
		}
		return "watch-" + pick(reply.Canceled, "ended", pick(len(reply.Events) > 0, "event", pick(reply.Created, "ok", "progress")))
	case *pb.TxnResponse:
		outcome = pick(reply.Succeeded, "ok", "failed")
	case *pb.RangeResponse:
		outcome = pick(reply.Count > 0, "found", "empty")
	case *pb.LeaseKeepAliveResponse:
		return "renew-" + pick(reply.TTL > 0, "ok", "expired")
	}
	return requestKind(m.Request) + "-" + pick(m.Err() == nil, outcome, "error")
}

func requestKind(body proto.Message) string {
	switch request := body.(type) {
	case *pb.RangeRequest:
		return pick(len(request.RangeEnd) > 0, "list", "get")
	case *pb.DeleteRangeRequest:
		return "delete"
	case *pb.LeaseKeepAliveRequest:
		return "renew"
	case *pb.WatchRequest:
		return pick(request.GetCreateRequest() != nil, "watch", pick(request.GetCancelRequest() != nil, "unwatch", "progress"))
	case *pb.TxnRequest:
		var puts, deletes bool
		for op := range operations(request) {
			puts, deletes = puts || op.GetRequestPut() != nil, deletes || op.GetRequestDeleteRange() != nil
		}
		return "txn-" + pick(deletes, "delete", pick(puts, "put", "get"))
	default:
		return strings.ToLower(strings.TrimPrefix(strings.TrimSuffix(nameOf(body), "Request"), "Lease"))
	}
}

func pick(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

// operations yields those of both branches of a transaction, and of the transactions within them.
func operations(txn *pb.TxnRequest) iter.Seq[*pb.RequestOp] {
	return func(yield func(*pb.RequestOp) bool) {
		for pending := []*pb.TxnRequest{txn}; len(pending) > 0; pending = pending[1:] {
			for _, branch := range [][]*pb.RequestOp{pending[0].GetSuccess(), pending[0].GetFailure()} {
				for _, op := range branch {
					if nested := op.GetRequestTxn(); nested != nil {
						pending = append(pending, nested)
					} else if !yield(op) {
						return
					}
				}
			}
		}
	}
}

// MayPut returns the puts that a request asks for, in whichever branch. They have no revision yet.
func (m Message) MayPut() (puts []Put) {
	switch request := m.Body.(type) {
	case *pb.PutRequest:
		puts = append(puts, put(request.Key, request.Lease, 0))
	case *v3lockpb.LockRequest:
		puts = append(puts, put(fmt.Appendf(nil, "%s/%x", request.Name, request.Lease), request.Lease, 0))
	case *v3electionpb.CampaignRequest:
		puts = append(puts, put(fmt.Appendf(nil, "%s/%x", request.Name, request.Lease), request.Lease, 0))
	case *pb.TxnRequest:
		for op := range operations(request) {
			if p := op.GetRequestPut(); p != nil {
				puts = append(puts, put(p.Key, p.Lease, 0))
			}
		}
	}
	return puts
}

// MayDelete reports whether a request asks for a key to be deleted, or for its lease to be revoked.
func (m Message) MayDelete(key string, lease int64) bool {
	if request, revokes := m.Body.(*pb.LeaseRevokeRequest); revokes {
		return request.ID == lease
	}
	return slices.ContainsFunc(m.Deletes(), func(keys Keys) bool { return key == keys.From || keys.From < key && key < keys.End })
}

// WasConditional reports whether a reply is to a transaction with a comparison.
func (m Message) WasConditional() bool {
	txn, _ := m.Request.(*pb.TxnRequest)
	return len(txn.GetCompare()) > 0
}

// Keys is one key, or a range if it has an End.
type Keys struct{ From, End string }

// Deletes returns what a request asks to delete by name, in whichever branch.
func (m Message) Deletes() (deletes []Keys) {
	switch request := m.Body.(type) {
	case *pb.DeleteRangeRequest:
		return []Keys{{string(request.Key), string(request.RangeEnd)}}
	case *v3lockpb.UnlockRequest:
		return []Keys{{From: string(request.Key)}}
	case *v3electionpb.ResignRequest:
		return []Keys{{From: string(request.GetLeader().GetKey())}}
	case *pb.TxnRequest:
		for op := range operations(request) {
			if nested := op.GetRequestDeleteRange(); nested != nil {
				deletes = append(deletes, Message{Body: nested}.Deletes()...)
			}
		}
	}
	return deletes
}

// DeletedNothing reports whether a reply shows that its request deleted no key. Its revision is then somebody else's write.
func (m Message) DeletedNothing() bool {
	switch reply := m.Body.(type) {
	case *pb.DeleteRangeResponse:
		return reply.GetDeleted() == 0
	case *pb.TxnResponse:
		return !slices.ContainsFunc(reply.GetResponses(), func(op *pb.ResponseOp) bool {
			return op.GetResponseDeleteRange().GetDeleted() > 0 || op.GetResponseTxn() != nil && !Message{Body: op.GetResponseTxn()}.DeletedNothing()
		})
	default:
		return false
	}
}

// Revision returns the revision of the store that a reply shows, or 0.
func (m Message) Revision() int64 {
	if reply, ok := m.Body.(interface{ GetHeader() *pb.ResponseHeader }); ok {
		return reply.GetHeader().GetRevision()
	}
	return 0
}

// String puts a message into a few words, with its keys and revisions and without its values.
func (m Message) String() string {
	switch body := m.Body.(type) {
	case *pb.RangeRequest:
		return "get " + keys(body.Key, body.RangeEnd) + pick(body.Serializable, " (serializable)", "")
	case *pb.PutRequest:
		return "put " + string(body.Key)
	case *pb.DeleteRangeRequest:
		return "delete " + keys(body.Key, body.RangeEnd)
	case *pb.TxnRequest:
		return describeTxn(body)
	case *pb.LeaseKeepAliveRequest:
		return fmt.Sprintf("renew lease %x", body.ID)
	case *pb.LeaseRevokeRequest:
		return fmt.Sprintf("revoke lease %x", body.ID)
	case *pb.WatchRequest:
		if watch := body.GetCreateRequest(); watch != nil {
			return "watch " + keys(watch.Key, watch.RangeEnd) + pick(watch.StartRevision > 0, fmt.Sprint(" from revision ", watch.StartRevision), "")
		}
	case *pb.WatchResponse:
		return describeWatch(body)
	case *pb.LeaseKeepAliveResponse:
		return fmt.Sprintf("lease %x %s", body.ID, pick(body.TTL > 0, "renewed", "not found"))
	}
	if !m.IsReply() || m.Request == nil {
		return m.Kind()
	}
	outcome := strings.TrimPrefix(m.Kind(), requestKind(m.Request)+"-")
	if m.Revision() > 0 {
		outcome += fmt.Sprint(" at revision ", m.Revision())
	} else if failure, ok := m.Body.(interface{ GetMessage() string }); ok {
		outcome = failure.GetMessage()
	}
	return fmt.Sprintf("%s → %s", Message{Body: m.Request}, outcome)
}

// describeTxn gives a transaction's first condition and its first write, which are what a lock is about.
func describeTxn(txn *pb.TxnRequest) string {
	var write, read proto.Message
	for op := range operations(txn) {
		switch op := op.Request.(type) {
		case *pb.RequestOp_RequestPut:
			write = cmp.Or(write, proto.Message(op.RequestPut))
		case *pb.RequestOp_RequestDeleteRange:
			write = cmp.Or(write, proto.Message(op.RequestDeleteRange))
		case *pb.RequestOp_RequestRange:
			read = cmp.Or(read, proto.Message(op.RequestRange))
		}
	}
	text := "txn"
	if first := cmp.Or(write, read); first != nil {
		text = Message{Body: first}.String()
	}
	if len(txn.Compare) == 0 {
		return text
	}
	c := txn.Compare[0]
	relation := map[pb.Compare_CompareResult]string{pb.Compare_EQUAL: "=", pb.Compare_NOT_EQUAL: "≠", pb.Compare_LESS: "<", pb.Compare_GREATER: ">"}[c.Result]
	// Only the target's own field is set.
	operand := pick(c.Target == pb.Compare_VALUE, "…", fmt.Sprint(c.GetCreateRevision()+c.GetModRevision()+c.GetVersion()+c.GetLease()))
	return fmt.Sprintf("%s if %s %s %s", text, strings.ToLower(c.Target.String()), relation, operand)
}

func describeWatch(reply *pb.WatchResponse) string {
	switch {
	case reply.CompactRevision > 0:
		return fmt.Sprint("watch ended: compacted at revision ", reply.CompactRevision)
	case len(reply.Events) == 0:
		return Message{Body: reply}.Kind()
	}
	event := reply.Events[len(reply.Events)-1]
	return fmt.Sprintf("watch event: %s %s at revision %d", event.Kv.Key, pick(event.Type == mvccpb.Event_DELETE, "deleted", "put"), event.Kv.ModRevision)
}

func keys(key, end []byte) string { return string(key) + pick(len(end) > 0, "*", "") }
