package scenarios

import (
	"context"
	"strconv"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"

	"github.com/etcdlab/etcdlab/internal/clock"
)

const (
	// loadBeat is the time between rounds of requests, and so how exact an outage is.
	loadBeat = 50 * time.Millisecond
	// loadPatience is far below the 7 s for which etcd sits on a write that went to a dead leader.
	loadPatience = time.Second
	// registers are many so that few operations on each overlap, which keeps the checker quick.
	registers = 16
)

// load is steady traffic: on each beat a write through every member, and a read through one.
// No request waits for another, so one that hangs cannot hide that etcd is back.
type load struct {
	prefix  string
	clients []*clientv3.Client // one to each member
	// stop ends the load, and waits for the requests that are under way.
	stop func()

	mu      sync.Mutex
	traffic history.Traffic
}

func startLoad(ctx context.Context, t *runner.Trial, options ...lab.Option) (*load, error) {
	l := &load{prefix: t.Prefix + "load/"}
	for _, m := range t.Lab.Members() {
		client, err := t.Connect(append([]lab.Option{lab.Via(m.Endpoint), t.Lab.Instrument()}, options...)...)
		if err != nil {
			return nil, err
		}
		l.clients = append(l.clients, client)
	}
	l.stop = every(ctx, loadBeat, func(beat int) {
		var requests sync.WaitGroup
		sent, n := clock.Now(), len(l.clients)
		for i, client := range l.clients {
			value := 1 + beat*n + i
			requests.Go(func() {
				l.send(ctx, client, history.Op{Register: value % registers, Write: true, Value: int64(value), Sent: sent})
			})
		}
		l.send(ctx, l.clients[beat%n], history.Op{Register: beat % registers, Sent: sent})
		requests.Wait()
	})
	return l, nil
}

func (l *load) send(ctx context.Context, client *clientv3.Client, op history.Op) {
	ctx, cancel := context.WithTimeout(ctx, loadPatience)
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
	l.traffic = append(l.traffic, op)
}

// stored returns, by member, the values of the writes that it has.
func (l *load) stored(ctx context.Context, t *runner.Trial) (map[string]map[int64]bool, error) {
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

// every starts do once a period, whether or not the last has returned. stop waits for them all.
func every(ctx context.Context, period time.Duration, do func(beat int)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		ticker := time.NewTicker(period)
		defer ticker.Stop()
		for beat := 0; ; beat++ {
			if _, err := await.Receive(ctx, ticker.C); err != nil {
				return
			}
			running.Go(func() { do(beat) })
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}
