package benchraft

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/subject/counter"
)

// workTime is how long a holder takes between reading its counter and writing it.
const workTime = 100 * time.Millisecond

func lockPrefix(t *runner.Trial) string { return t.Prefix + "locks/" }

// holder is a healthy client that works through the fault, with a rival waiting behind it. Each is a
// plain client that knows every member, as in production.
type holder struct {
	// Whoever holds keeps adding one to both, so that fencing can be seen beside its absence.
	fenced, unfenced *counter.Counter
	client           *subject.Client
	gone             *deletions

	mu       sync.Mutex
	seen     history.Holder
	renewals []subject.Renewal
}

type holders []*holder

// startHolders returns ours and then stock's. Their starts, and so their renewals, are spread over half a TTL.
func (s Script) startHolders(ctx context.Context, t *runner.Trial, gone *deletions) (all holders, _ error) {
	// The rivals outlast the trial, so that the holder's lease alone decides when they enter.
	rivalTTL := s.limit(t.Lab.Config()).Truncate(time.Second)
	var starting errgroup.Group
	for i := range 2 * HoldersEach {
		h := &holder{fenced: counter.New(counter.FullyFenced), unfenced: counter.New(counter.Unfenced), gone: gone, seen: history.Holder{TTL: s.TTL}}
		all = append(all, h)
		lock, delay := []subject.Subject{s.Ours, s.Stock}[i/HoldersEach], time.Duration(t.Rand.Float64()*float64(s.TTL/2))
		starting.Go(func() error {
			if err := await.Sleep(ctx, delay); err != nil {
				return err
			}
			return h.start(ctx, t.Sandbox, lock, fmt.Sprintf("%s%02d", lockPrefix(t), i), rivalTTL)
		})
	}
	return all, starting.Wait()
}

func (h *holder) start(ctx context.Context, sandbox *lab.Sandbox, lock subject.Subject, name string, rivalTTL time.Duration) (err error) {
	h.client, err = lock.Open(ctx, sandbox, subject.Options{Params: subject.Params{TTL: h.seen.TTL}, Hook: func(m wire.Message) error {
		if renewal, renewed := m.Renewed(); renewed {
			h.note(func() { h.renewals = append(h.renewals, subject.Renewal{Renewal: renewal, Acknowledged: clock.Now()}) })
		}
		return nil
	}})
	if err != nil {
		return err
	}
	hold, err := h.client.Acquire(ctx, name)
	if err != nil {
		return err
	}
	context.AfterFunc(hold.Context(), func() { h.note(func() { h.seen.Told = clock.Now() }) })
	go h.work(ctx, "holder", hold)

	rival, err := lock.Open(ctx, sandbox, subject.Options{Params: subject.Params{TTL: rivalTTL}})
	if err != nil {
		return err
	}
	call := rival.Begin(ctx, name)
	go func() {
		<-call.Done
		// The rival asks again if the fault breaks its wait, or the holder would have nobody to overlap with.
		entered, err := call.Hold, call.Err
		for err != nil && await.Sleep(ctx, workTime) == nil {
			entered, err = rival.Acquire(ctx, name)
		}
		if err == nil {
			h.note(func() { h.seen.RivalEntered, h.seen.Overlapped = clock.Now(), hold.Err() == nil })
			h.work(ctx, "rival", entered)
		}
	}()
	return call.AwaitAsked(ctx)
}

func (h *holder) work(ctx context.Context, who string, hold *subject.Hold) {
	for hold.Err() == nil {
		fenced, unfenced := h.fenced.Read(who, hold.Token), h.unfenced.Read(who, hold.Token)
		if await.Sleep(ctx, workTime) != nil || fenced.Refused {
			return
		}
		h.fenced.Write(who, hold.Token, fenced.Value+1)
		h.unfenced.Write(who, hold.Token, unfenced.Value+1)
	}
}

func (h *holder) note(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
}

// side returns what has become of the holders so far.
func (hs holders) side() (side Side) {
	for _, h := range hs {
		h.note(func() {
			seen := h.seen
			seen.Deleted = h.gone.of(h.client.Lease())
			for _, r := range h.renewals {
				if r.Acknowledged < seen.Deleted {
					seen.Renewed = max(seen.Renewed, r.Sent)
				}
			}
			side.Holders = append(side.Holders, seen)
		})
		side.Fenced, side.Unfenced = append(side.Fenced, h.fenced.Accesses()), append(side.Unfenced, h.unfenced.Accesses())
	}
	return side
}

// deletions records when the keys of a trial's locks go, by their lease.
type deletions struct {
	mu sync.Mutex
	at map[clientv3.LeaseID]clock.Instant
	// ended says, for each member, whether the watch through it has ended.
	ended []bool
}

// watchDeletions watches through every member and takes the first word, since any of them may be struck.
func watchDeletions(ctx context.Context, t *runner.Trial) (*deletions, error) {
	members := t.Lab.Members()
	d := &deletions{at: map[clientv3.LeaseID]clock.Instant{}, ended: make([]bool, len(members))}
	for i, m := range members {
		client, err := t.Connect(lab.Via(m.Endpoint), t.Lab.Instrument())
		if err != nil {
			return nil, err
		}
		watch := client.Watch(ctx, lockPrefix(t), clientv3.WithPrefix(), clientv3.WithFilterPut(), clientv3.WithPrevKV())
		go func() {
			for response := range watch {
				d.note(response.Events)
			}
			d.mu.Lock()
			defer d.mu.Unlock()
			d.ended[i] = true
		}()
	}
	return d, nil
}

func (d *deletions) note(events []*clientv3.Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, event := range events {
		if lease := clientv3.LeaseID(event.PrevKv.GetLease()); d.at[lease] == 0 {
			d.at[lease] = clock.Now()
		}
	}
}

func (d *deletions) of(lease clientv3.LeaseID) clock.Instant {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.at[lease]
}

// broken fails if the record may have gaps.
func (d *deletions) broken() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !slices.Contains(d.ended, false) {
		return errors.New("every watch on the locks' keys ended")
	}
	return nil
}
