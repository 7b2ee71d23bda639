package explain

import (
	"strings"
	"sync"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/etcdlab/etcdlab/internal/lab/wire"
)

// tap copies one client's traffic to the transcript.
type tap struct {
	*transcript
	who    string
	silent atomic.Bool
	// unanswered maps a request to the way to fill in its reply, which keeps the reply ahead of the
	// events that it causes.
	unanswered sync.Map
}

func (t *tap) hook(m wire.Message) error {
	switch m.Body.(type) {
	case *pb.WatchRequest, *pb.WatchResponse, *pb.LeaseKeepAliveRequest, *pb.LeaseKeepAliveResponse:
		if !t.silent.Load() {
			t.streamed(m)
		}
		return nil
	}
	if request, ok := m.Body.(*pb.RangeRequest); ok && string(request.Key) == "\x00" {
		return nil // the libraries' routine read is no part of any topic
	}
	if m.Request != nil {
		t.answer(m)
	} else if t.silent.Load() {
		return status.Error(codes.Aborted, "the client has fallen silent")
	} else if _, login := m.Body.(*pb.AuthenticateRequest); !login {
		t.unanswered.Store(m.Body, t.ask(t.who, describeRequest(m.Body)))
	}
	return nil
}

func (t *tap) answer(m wire.Message) {
	shown, _ := t.unanswered.LoadAndDelete(m.Request)
	fill, ok := shown.(func(string))
	if !ok {
		return
	}
	if err := m.Err(); err != nil {
		fill("error: " + strings.TrimPrefix(status.Convert(err).Message(), "etcdserver: "))
	} else {
		fill(describeReply(m.Body))
	}
}

func (t *tap) streamed(m wire.Message) {
	switch message := m.Body.(type) {
	case *pb.WatchRequest:
		t.add(t.who, sends, describeWatch(message.GetCreateRequest()))
	case *pb.WatchResponse:
		for _, event := range message.Events {
			t.add(t.who, hears, describeEvent(event))
		}
	case *pb.LeaseKeepAliveResponse:
		if t.renewals.Load() {
			t.ask(t.who, "renew "+describeLease(message.ID))(describeReply(message))
		}
	}
}
