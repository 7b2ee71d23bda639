package scenarios

import (
	"context"
	"fmt"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/locks"

	"github.com/etcdlab/etcdlab/internal/clock"
)

const (
	// patientTTL is for those who wait while etcd is harmed, so that they outlast the fault and it
	// is the holder's lease alone that decides when they enter.
	patientTTL = 10 * time.Minute
	// workTime is how long a holder takes between reading its counter and writing it.
	workTime = 100 * time.Millisecond
)

// bystander is a healthy holder that works through a fault of etcd's, with a rival waiting behind
// it. Each has a client of its own that knows every member, as in production.
type bystander struct {
	// Whoever holds keeps adding one to both, so that fencing can be seen beside its absence.
	fenced, unfenced counter

	mu       sync.Mutex
	token    locks.Token
	fate     history.Fate
	renewals []renewal
}

type renewal struct{ sent, acknowledged clock.Instant }

// seatBystanders spreads their starts, and so their renewals, over half a TTL.
func seatBystanders(ctx context.Context, t *runner.Trial, ttl time.Duration, subjects []subjectName) ([]*bystander, error) {
	var seating errgroup.Group
	var all []*bystander
	for i, subject := range subjects {
		b := &bystander{fenced: counter{fencing: fullFencing}, unfenced: counter{fencing: noFencing}, fate: history.Fate{TTL: ttl}}
		all = append(all, b)
		at, delay := newSeat(t, subject, ttl).named(fmt.Sprint(i)), time.Duration(t.Rand.Float64()*float64(ttl/2))
		seating.Go(func() error {
			if err := await.Sleep(ctx, delay); err != nil {
				return err
			}
			return b.sit(ctx, t, at)
		})
	}
	return all, seating.Wait()
}

func (b *bystander) sit(ctx context.Context, t *runner.Trial, at seat) error {
	via, err := connect(t, lab.OnRenewalSent(func(sent clock.Instant) {
		b.note(func() { b.renewals = append(b.renewals, renewal{sent, clock.Now()}) })
	}))
	if err != nil {
		return err
	}
	held, err := at.take(ctx, via)
	if err != nil {
		return err
	}
	b.token = held.Token()
	context.AfterFunc(held.Context(), func() { b.note(func() { b.fate.Told = clock.Now() }) })
	go b.work(ctx, "holder", held)

	at.TTL = patientTTL
	acquire, err := at.cast.contender(ctx, t, at, nil)
	if err != nil {
		return err
	}
	tracked, joined := lab.TrackFirstPut(ctx)
	go b.rival(tracked, acquire, held)
	_, err = await.Receive(ctx, joined.Done())
	return err
}

// rival asks again if the fault breaks its wait, or the holder would be left with nobody to overlap.
func (b *bystander) rival(ctx context.Context, acquire contender, holder turn) {
	for ; ctx.Err() == nil; _ = await.Sleep(ctx, workTime) {
		if held, err := acquire(ctx); err == nil {
			b.note(func() { b.fate.RivalEntered, b.fate.Overlapped = clock.Now(), holder.Err() == nil })
			b.work(ctx, "rival", held)
			return
		}
	}
}

func (b *bystander) work(ctx context.Context, who string, held turn) {
	for token := held.Token(); held.Err() == nil; {
		fenced, unfenced := b.fenced.read(who, token), b.unfenced.read(who, token)
		if await.Sleep(ctx, workTime) != nil || fenced.Refused {
			return
		}
		b.fenced.write(who, token, fenced.Value+1)
		b.unfenced.write(who, token, unfenced.Value+1)
	}
}

func (b *bystander) note(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
}

func (b *bystander) fateSoFar(gone *deletions) history.Fate {
	b.mu.Lock()
	defer b.mu.Unlock()
	fate := b.fate
	fate.Deleted = gone.of(b.token)
	for _, r := range b.renewals {
		if r.acknowledged < fate.Deleted {
			fate.Renewed = max(fate.Renewed, r.sent)
		}
	}
	return fate
}

// deletions records when the keys of a trial's locks go, by their create revision, which is their token.
type deletions struct {
	mu  sync.Mutex
	at  map[locks.Token]clock.Instant
	err error // set if the watch broke, so that the record has gaps
}

// watchDeletions watches through a member that will come to no harm.
func watchDeletions(ctx context.Context, t *runner.Trial, through *lab.Member, prefix string) (*deletions, error) {
	client, err := t.Connect(lab.Via(through.Endpoint))
	if err != nil {
		return nil, err
	}
	d := &deletions{at: map[locks.Token]clock.Instant{}}
	watch := client.Watch(ctx, prefix, clientv3.WithPrefix(), clientv3.WithFilterPut(), clientv3.WithPrevKV())
	go func() {
		for response := range watch {
			d.mu.Lock()
			for _, event := range response.Events {
				d.at[locks.Token(event.PrevKv.GetCreateRevision())] = clock.Now()
			}
			d.mu.Unlock()
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		d.err = fmt.Errorf("the watch on the locks' keys through %s ended", through.Name)
	}()
	return d, nil
}

func (d *deletions) of(token locks.Token) clock.Instant {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.at[token]
}

func (d *deletions) broken() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.err
}
