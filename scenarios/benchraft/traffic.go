package benchraft

import (
	"context"
	"strconv"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/load"
)

const (
	// Period is the time between rounds of requests, and so how exact an outage is.
	Period = 50 * time.Millisecond
	// requestLimit is far below the 7 s for which etcd sits on a write that went to a dead leader.
	requestLimit = time.Second
	// registers are many so that few operations on each overlap, which keeps the checker quick.
	registers = 16
)

// traffic is a steady load: in each round a write through every member, and a read through one.
// No request waits for another, and the clients are the lab's instruments, so that neither a request
// that hangs nor a slow reconnection can hide that etcd is back.
type traffic struct {
	prefix  string
	limit   time.Duration
	clients []*clientv3.Client // one to each member
	// stop ends the load, and waits for the requests that are under way.
	stop func()

	mu  sync.Mutex
	ops history.Traffic
}

func startTraffic(ctx context.Context, t *runner.Trial, options ...lab.Option) (*traffic, error) {
	l := &traffic{prefix: t.Prefix + "load/", limit: requestLimit + 4*t.Lab.Config().Conditions.Commit()}
	for _, m := range t.Lab.Members() {
		client, err := t.Connect(append([]lab.Option{lab.Via(m.Endpoint), t.Lab.Instrument()}, options...)...)
		if err != nil {
			return nil, err
		}
		l.clients = append(l.clients, client)
	}
	l.stop = load.Every(ctx, Period, func(round int) {
		var requests sync.WaitGroup
		sent, n := clock.Now(), len(l.clients)
		for i, client := range l.clients {
			value := 1 + round*n + i
			requests.Go(func() {
				l.send(ctx, client, history.Op{Register: value % registers, Write: true, Value: int64(value), Sent: sent})
			})
		}
		l.send(ctx, l.clients[round%n], history.Op{Register: round % registers, Sent: sent})
		requests.Wait()
	})
	return l, nil
}

func (l *traffic) send(ctx context.Context, client *clientv3.Client, op history.Op) {
	ctx, cancel := context.WithTimeout(ctx, l.limit)
	defer cancel()
	var err error
	if register := l.prefix + "register/" + strconv.Itoa(op.Register); op.Write {
		// The receipt stays when the register is overwritten.
		value := strconv.FormatInt(op.Value, 10)
		_, err = client.Txn(ctx).Then(clientv3.OpPut(register, value), clientv3.OpPut(l.prefix+"receipt/"+value, value)).Commit()
	} else {
		var values map[int64]bool
		values, err = readNumbers(ctx, client, register)
		for value := range values {
			op.Value = value
		}
	}
	if err == nil {
		op.Answered = clock.Now()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ops = append(l.ops, op)
}

// stored returns, by member, the values of the writes that it has.
func (l *traffic) stored(ctx context.Context, t *runner.Trial) (map[string]map[int64]bool, error) {
	stored := map[string]map[int64]bool{}
	for _, m := range t.Lab.Members() {
		client, err := t.Connect(lab.Via(m.Endpoint), t.Lab.Instrument())
		if err != nil {
			return nil, err
		}
		if stored[m.Name], err = readNumbers(ctx, client, l.prefix+"receipt/", clientv3.WithPrefix()); err != nil {
			return nil, err
		}
	}
	return stored, nil
}

func readNumbers(ctx context.Context, client *clientv3.Client, key string, options ...clientv3.OpOption) (map[int64]bool, error) {
	got, err := client.Get(ctx, key, options...)
	if err != nil {
		return nil, err
	}
	numbers := map[int64]bool{}
	for _, kv := range got.Kvs {
		number, err := strconv.ParseInt(string(kv.Value), 10, 64)
		if err != nil {
			return nil, err
		}
		numbers[number] = true
	}
	return numbers, nil
}
