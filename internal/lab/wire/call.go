package wire

import (
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/protobuf/proto"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// call pairs the replies of one call with its requests.
type call struct {
	unary bool

	mu   sync.Mutex
	only Message // the request of a unary call
	// renewals holds the unanswered requests of each lease. etcd answers them in the order in which
	// they came, but its gRPC proxy keeps that order only within a lease.
	renewals map[int64][]Message
}

func (c *call) request(body proto.Message) Message {
	m := Message{Body: body, Sent: clock.Now()}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unary {
		c.only = m
	} else if renewal, ok := body.(*pb.LeaseKeepAliveRequest); ok {
		if c.renewals == nil {
			c.renewals = map[int64][]Message{}
		}
		c.renewals[renewal.ID] = append(c.renewals[renewal.ID], m)
	}
	return m
}

func (c *call) reply(body proto.Message) Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	asked := c.only
	if renewal, ok := body.(*pb.LeaseKeepAliveResponse); ok && len(c.renewals[renewal.ID]) > 0 {
		unanswered := c.renewals[renewal.ID]
		asked, c.renewals[renewal.ID] = unanswered[0], unanswered[1:]
		if len(unanswered) == 1 {
			delete(c.renewals, renewal.ID)
		}
	}
	if asked.Body == nil {
		return Message{Body: body, Sent: clock.Now()}
	}
	return Message{Body: body, Request: asked.Body, Sent: asked.Sent}
}
