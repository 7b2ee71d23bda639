package scenarios

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/locks"

	"github.com/etcdlab/etcdlab/internal/clock"
)

const (
	// bystandersEach is how many holders of our lock a drill has, and how many of stock's. Together
	// they exceed the 16 leases that etcd revokes at a time, as those of a real cluster do.
	bystandersEach = 12
	rollCall       = 100 * time.Millisecond
)

// drill is the record of one fault of etcd's, under load and with locks held and waited for.
type drill struct {
	fault clusterFault
	incident
	began, ended clock.Instant

	traffic     history.Traffic
	stored      map[string]map[int64]bool
	sightings   []sighting
	ours, stock history.Fates
	// The counters that the holders worked on.
	fenced, unfenced []history.Accesses
	// A holder was killed just before the fault. Its lease was due to expire, and later its key went.
	deadDue, deadGone clock.Instant
}

// sighting is what a member said of itself at some moment.
type sighting struct {
	lab.Status
	who string
	at  clock.Instant
}

// faultLength outlasts both an election and the TTL, so that a client cannot just sit the fault out.
func faultLength(ttl time.Duration) time.Duration { return ttl + 2*time.Second }

func (s *raftScenario) drill(ctx context.Context, t *runner.Trial, fault clusterFault, ttl time.Duration) (*drill, error) {
	leader, err := t.Lab.Leader(ctx)
	if err != nil {
		return nil, err
	}
	followers := t.Lab.Followers(leader)
	d := &drill{fault: fault, incident: incident{lab: t.Lab, victim: followers[0], spare: followers[1]}, began: clock.Now()}
	if fault.unseats {
		d.victim = leader
	}
	stopRollCall := d.callRoll(ctx)
	defer stopRollCall()
	traffic, err := startLoad(ctx, t, s.loadOptions...)
	if err != nil {
		return nil, err
	}
	defer traffic.stop()

	at := newSeat(t, s.ours, ttl)
	gone, err := watchDeletions(ctx, t, d.spare, at.Name)
	if err != nil {
		return nil, err
	}
	doomed, err := holder.Start(t.Sandbox, at.named("doomed"))
	if err != nil {
		return nil, err
	}
	held, err := doomed.Expect(ctx, cueHeld)
	if err != nil {
		return nil, err
	}
	subjects := slices.Concat(slices.Repeat([]subjectName{s.ours}, bystandersEach), slices.Repeat([]subjectName{"mutex"}, bystandersEach))
	holders, err := seatBystanders(ctx, t, ttl, subjects)
	if err != nil {
		return nil, err
	}
	fates := func() (fates history.Fates) {
		for _, b := range holders {
			fates = append(fates, b.fateSoFar(gone))
		}
		return fates
	}
	calm := max(runner.SettleTime, d.began.Add(fault.warmUp).Sub(clock.Now()))
	if err := await.Sleep(ctx, calm+time.Duration(t.Spread()*float64(ttl/2))); err != nil {
		return nil, err
	}

	renewed, err := await.Receive(ctx, doomed.Renewals)
	if err != nil {
		return nil, err
	}
	if _, err := doomed.Kill(); err != nil {
		return nil, err
	}
	if fates().Count(func(f history.Fate) bool { return f.Told != 0 }) > 0 {
		return nil, errors.New("a session was lost before the fault; the machine is too busy for this TTL")
	}
	if err := fault.inflict(ctx, t, &d.incident, faultLength(ttl)); err != nil {
		return nil, err
	}
	if err := await.Sleep(ctx, max(fault.aftermath, time.Second)); err != nil {
		return nil, err
	}
	// A lease that nobody renews any more has yet to expire, and its rival to enter.
	unsettled := func(f history.Fate) bool {
		return (f.Told != 0 || f.Deleted != 0) && (f.Told == 0 || f.Deleted == 0 || f.RivalEntered == 0)
	}
	for deadline := clock.Now().Add(2 * faultLength(ttl)); clock.Now() < deadline; {
		settled := gone.of(locks.Token(held.Token)) != 0 && fates().Count(unsettled) == 0
		if err := await.Sleep(ctx, 2*workTime); err != nil { // a rival that has just entered gets to write
			return nil, err
		}
		if settled {
			break
		}
	}

	traffic.stop()
	stopRollCall()
	d.ended, d.traffic = clock.Now(), traffic.traffic
	all := fates()
	d.ours, d.stock = all[:bystandersEach], all[bystandersEach:]
	for _, b := range holders {
		d.fenced, d.unfenced = append(d.fenced, b.fenced.accesses()), append(d.unfenced, b.unfenced.accesses())
	}
	select {
	case renewed = <-doomed.Renewals: // one that was on its way when the holder died
	default:
	}
	if d.deadDue, d.deadGone = renewed.Add(ttl), gone.of(locks.Token(held.Token)); d.deadGone == 0 {
		return nil, errors.New("the dead holder's key never went")
	}
	d.stored, err = traffic.stored(ctx, t)
	return d, errors.Join(err, gone.broken())
}

// callRoll keeps asking every member where it stands.
func (d *drill) callRoll(ctx context.Context) (stop func()) {
	var mu sync.Mutex
	return every(ctx, rollCall, func(int) {
		var asking sync.WaitGroup
		for _, m := range d.lab.Members() {
			asking.Go(func() {
				if status := m.Status(ctx); status.State != lab.Silent {
					mu.Lock()
					defer mu.Unlock()
					d.sightings = append(d.sightings, sighting{status, m.Name, clock.Now()})
				}
			})
		}
		asking.Wait()
	})
}

// reigns returns the first sighting of each term's leader, in order.
func (d *drill) reigns() (reigns []sighting) {
	for _, s := range d.sightings {
		if s.State == lab.Leading && (len(reigns) == 0 || s.Term > reigns[len(reigns)-1].Term) {
			reigns = append(reigns, s)
		}
	}
	return reigns
}
