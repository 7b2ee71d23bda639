package workers

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/watch"
)

// maxMessage is below the 1.5 MiB that etcd allows a request by default.
const maxMessage = 1 << 20

// message is the value of a worker's key.
type message struct {
	From Worker          `json:"from"`
	Step int             `json:"step,omitempty"`
	Body json.RawMessage `json:"body,omitempty"`
	// Left marks a worker's last message. Failure is why the run has ended, or empty if all went well.
	Left    bool   `json:"left,omitempty"`
	Failure string `json:"failure,omitempty"`
}

// peer is what is known of another worker. Its Step and Body are kept when its last message comes.
type peer struct {
	message
	created int64
	gone    bool
}

// encode compresses the message, since the leader's goes to every worker and has a line for each.
func (g *Group) encode(m message) (string, error) {
	m.From = g.self
	var value strings.Builder
	compressed := gzip.NewWriter(&value)
	if err := errors.Join(json.NewEncoder(compressed).Encode(m), compressed.Close()); err != nil {
		return "", err
	}
	if value.Len() > maxMessage {
		return "", fmt.Errorf("a message of %d bytes is too large for etcd", value.Len())
	}
	return value.String(), nil
}

func decode(value []byte) (m message, err error) {
	plain, err := gzip.NewReader(bytes.NewReader(value))
	if err == nil {
		err = json.NewDecoder(plain).Decode(&m)
	}
	return m, err
}

// send writes the message of the current step. The condition keeps an attempt that is applied late
// from replacing a newer message. It fails only if the message was sent already or the run has ended.
func (g *Group) send(ctx context.Context, body []byte) error {
	return g.write(ctx, clientv3.Compare(clientv3.Version(g.key), "=", g.step), message{Step: g.step, Body: body})
}

// sendLastMessage gives up quickly. The others then learn of the end when this worker's key goes.
func (g *Group) sendLastMessage(failure string) {
	g.lastMessage.Do(func() {
		ctx, cancel := context.WithTimeout(g.session.Context(), leaveLimit)
		defer cancel()
		_ = g.write(ctx, clientv3.Compare(clientv3.Version(g.key), ">", 0), message{Left: true, Failure: failure})
	})
}

func (g *Group) write(ctx context.Context, condition clientv3.Cmp, m message) error {
	value, err := g.encode(m)
	if err != nil {
		return err
	}
	resp, err := g.txn(ctx, []clientv3.Cmp{condition},
		[]clientv3.Op{clientv3.OpPut(g.key, value, clientv3.WithLease(g.session.Lease()))}, clientv3.OpGet(g.key, clientv3.WithKeysOnly()))
	if err == nil && !resp.Succeeded && firstKey(resp, 0) == nil {
		return errors.New("its key in etcd has expired or was deleted")
	}
	return err
}

// listen keeps the peers up to date for as long as the session lasts.
func (g *Group) listen() {
	ctx := g.session.Context()
	key, span := g.config.leaderKey(), []clientv3.OpOption{}
	if g.Leads() {
		key, span = g.config.workerPrefix(), []clientv3.OpOption{clientv3.WithPrefix()}
	}
	for ctx.Err() == nil {
		listed, err := g.txn(ctx, nil, []clientv3.Op{clientv3.OpGet(key, span...)})
		if err != nil {
			if ctx.Err() == nil {
				g.end(fmt.Errorf("%v can no longer read the run's keys: %w", g.self, err))
			}
			_ = await.Sleep(ctx, countPause)
			continue
		}
		g.noteList(listed.Responses[0].GetResponseRange().Kvs)
		for resp := range watch.Responses(ctx, g.client, key, append(span, clientv3.WithRev(listed.Header.Revision))...) {
			g.noteEvents(resp.Events)
		}
	}
	g.end(fmt.Errorf("%v was paused or cut off from etcd for too long", g.self))
}

func (g *Group) noteList(kvs []*mvccpb.KeyValue) {
	g.mu.Lock()
	defer g.mu.Unlock()
	defer g.changed.Set(struct{}{})
	there := map[string]bool{}
	for _, kv := range kvs {
		there[string(kv.Key)] = true
		g.notePut(kv)
	}
	for key := range g.peers {
		if !there[key] {
			g.noteGone(key)
		}
	}
	if !g.Leads() && len(kvs) == 0 {
		g.end(errors.New("worker 1 has died, or was cut off from etcd"))
	}
}

func (g *Group) noteEvents(events []*clientv3.Event) {
	g.mu.Lock()
	defer g.mu.Unlock()
	defer g.changed.Set(struct{}{})
	for _, event := range events {
		if event.Type == mvccpb.PUT {
			g.notePut(event.Kv)
		} else {
			g.noteGone(string(event.Kv.Key))
		}
	}
}

func (g *Group) notePut(kv *mvccpb.KeyValue) {
	m, err := decode(kv.Value)
	if err != nil {
		g.end(fmt.Errorf("something else has written the run's key %q", kv.Key))
		return
	}
	p := g.peers[string(kv.Key)]
	if p == nil {
		p = &peer{created: kv.CreateRevision}
		g.peers[string(kv.Key)] = p
	}
	if m.Left {
		m.Step, m.Body = p.Step, p.Body
	}
	if p.message = m; m.Failure != "" {
		g.end(errors.New(m.Failure))
	}
}

func (g *Group) noteGone(key string) {
	p := g.peers[key]
	if p == nil {
		return
	}
	if p.gone = true; p.Left {
		return
	}
	// A worker's first message cannot know its index, which follows from when the key was made.
	if g.Leads() && p.Step == 0 {
		p.From.Index = g.count(func(other *peer) bool { return other.created <= p.created })
	}
	g.end(fmt.Errorf("%v has died, or was cut off from etcd", p.From))
}
