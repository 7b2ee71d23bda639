package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3election/v3electionpb"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/protobuf/proto"
)

// The tests against a real etcd are those of lab's Tap. These cover what a real client seldom sends.

func TestRenewalsArePairedWithinTheirLease(t *testing.T) {
	var c call
	var sent []Message
	for _, lease := range []int64{1, 2, 1, 3} {
		sent = append(sent, c.request(&pb.LeaseKeepAliveRequest{ID: lease}))
	}
	for _, i := range []int{1, 0, 2} {
		reply := c.reply(&pb.LeaseKeepAliveResponse{ID: sent[i].Body.(*pb.LeaseKeepAliveRequest).ID, TTL: 5})
		if renewal, ok := reply.Renewed(); !ok || reply.Request != sent[i].Body || renewal.Sent != sent[i].Sent {
			t.Errorf("request %d: %+v, %t", i, renewal, ok)
		}
	}
	for _, reply := range []*pb.LeaseKeepAliveResponse{{ID: 1, TTL: 5}, {ID: 3}} { // one not asked for, and one of a lease that is gone
		if _, ok := c.reply(reply).Renewed(); ok {
			t.Errorf("%v counts as a renewal", reply)
		}
	}
	if len(c.renewals) > 0 {
		t.Errorf("%v is kept", c.renewals)
	}
}

func TestWritesAndTheMeter(t *testing.T) {
	nested := func(op *pb.RequestOp) *pb.TxnRequest {
		return &pb.TxnRequest{Success: []*pb.RequestOp{{Request: &pb.RequestOp_RequestTxn{RequestTxn: &pb.TxnRequest{Failure: []*pb.RequestOp{op}}}}}}
	}
	var meter Meter
	for body, writes := range map[proto.Message]bool{
		nested(&pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: &pb.DeleteRangeRequest{}}}): true,
		nested(&pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: &pb.RangeRequest{}}}):                   false,

		&v3electionpb.ResignRequest{}: true,
		&pb.PutRequest{}:              true,
		&pb.PutResponse{}:             false,
		&pb.RangeRequest{}:            false,
		&pb.LeaseGrantRequest{}:       false,
	} {
		m := Message{Body: body}
		if _ = meter.Hook(m); m.IsWrite() != writes {
			t.Errorf("%T %v: a write: %t", body, body, !writes)
		}
	}
	if got := meter.Take(); got != (Requests{Txn: 3, Get: 1, PutKey: 1, Lease: 1}) || meter.Take() != (Requests{}) {
		t.Errorf("counted %v", got)
	}
}

// grpcPuts is a client's bytes for puts of the keys "one" and "two". The first is split between two padded frames.
func grpcPuts() []byte {
	out, block := bytes.NewBufferString(http2.ClientPreface), new(bytes.Buffer)
	framer, encoder := http2.NewFramer(out, nil), hpack.NewEncoder(block)
	_ = framer.WriteSettings()
	for i, key := range []string{"one", "two"} {
		id := uint32(2*i + 1)
		block.Reset()
		_ = encoder.WriteField(hpack.HeaderField{Name: ":path", Value: pb.KV_Put_FullMethodName})
		_ = encoder.WriteField(hpack.HeaderField{Name: "content-type", Value: "application/grpc"})
		_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: block.Bytes()[:1]})
		_ = framer.WriteContinuation(id, true, block.Bytes()[1:])
		body, _ := proto.Marshal(&pb.PutRequest{Key: []byte(key)})
		data := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(body))), body...)
		_ = framer.WriteDataPadded(id, false, data[:3], make([]byte, 4))
		_ = framer.WriteDataPadded(id, true, data[3:], make([]byte, 4))
	}
	return out.Bytes()
}

// gatewayPuts is grpcPuts for the gateway, with the keys in base64.
const gatewayPuts = "POST /v3alpha/kv/put HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n" +
	"3\r\n{\"k\r\nc\r\ney\":\"b25l\"}\n\r\n0\r\nTrailer: x\r\n\r\n" +
	"POST /v3/kv/put HTTP/1.1\r\nContent-Length: 14\r\n\r\n{\"key\":\"dHdv\"}"

func TestNoMessageIsCompleteBeforeTheHookHasSeenIt(t *testing.T) {
	for sent, ends := range map[string][]string{string(grpcPuts()): {"one", "two"}, gatewayPuts: {`b25l"}`, `dHdv"}`}} {
		for size := 1; size <= len(sent); size++ {
			var passed bytes.Buffer
			var keys []string
			var reads []io.Reader
			for part := range slices.Chunk([]byte(sent), size) {
				reads = append(reads, bytes.NewReader(part))
			}
			NewConn(func(m Message) error {
				if m.Gateway != (sent == gatewayPuts) {
					t.Errorf("through the gateway: %t", m.Gateway)
				}
				if keys = append(keys, string(m.Body.(*pb.PutRequest).Key)); len(keys) == 2 {
					return errors.New("lost")
				}
				if strings.Contains(passed.String(), ends[0]) {
					t.Errorf("in reads of %d, %q passed before the hook", size, &passed)
				}
				return nil
			}, func() { t.Errorf("a gap, in reads of %d", size) }).Requests(&passed, io.MultiReader(reads...))
			if got := passed.String(); fmt.Sprint(keys) != "[one two]" || !strings.Contains(got, ends[0]) || strings.Contains(got, ends[1]) {
				t.Fatalf("in reads of %d, the hook saw %v, and %q passed", size, keys, got)
			}
		}
	}
}

func TestEndlessMessageIsGivenUpAndStillPasses(t *testing.T) {
	if testing.Short() {
		t.Skip("it parses 16 MiB, a byte at a time")
	}
	sent := "GET /" + strings.Repeat("x", maxMessage+1<<20)
	var passed bytes.Buffer
	gap := false
	NewConn(Join(), func() { gap = true }).Requests(&passed, strings.NewReader(sent))
	if !gap || passed.String() != sent {
		t.Errorf("a gap: %t; %d of %d bytes passed", gap, passed.Len(), len(sent))
	}
}

func FuzzBytesPassUnchanged(f *testing.F) {
	f.Add(grpcPuts(), []byte{0, 0, 0, 4, 0, 0, 0, 0, 0, 0, 0, 5, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0})
	f.Add([]byte(gatewayPuts), []byte("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}HTTP/1.1 404 Not Found\r\n\r\nNot Found"))
	f.Fuzz(func(t *testing.T, requests, replies []byte) {
		c := NewConn(func(m Message) error {
			_, _ = m.Renewed()
			_, _ = slices.Collect(m.Puts()), m.IsWrite()
			return nil
		}, func() {})
		for i, pass := range []func(io.Writer, io.Reader){c.Requests, c.Replies} {
			sent := [][]byte{requests, replies}[i]
			var passed bytes.Buffer
			pass(&passed, iotest.HalfReader(bytes.NewReader(sent)))
			if !bytes.Equal(passed.Bytes(), sent) {
				t.Errorf("%q became %q", sent, &passed)
			}
		}
	})
}
