package trap

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/fault"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

// These traps strike the connection between a healthy client and a healthy etcd.

// renewal waits for the holder's next renewal, and leaves the trap out if none comes.
func (c *call) renewal() subject.Renewal {
	renewal, came := c.nextRenewal(c.At, c.t.ttl)
	if c.needsView(); !came {
		c.t.leaveOut("a holder does not renew its lease")
	}
	c.stillHolds()
	return renewal
}

// survives reports whether a holder's session outlives a fault. It has done so once etcd has
// acknowledged a later renewal, or the TTL has passed, and the holder still holds and its rival waits.
func (c *call) survives(since clock.Instant, rival *call) bool {
	lost := func() bool { return c.Hold.Err() != nil || c.lostTo(rival, 0) }
	c.t.eventually(c.t.ttl+promptly-clock.Now().Sub(since), func() bool {
		_, renewed := c.nextRenewal(since, -time.Hour)
		return renewed || lost()
	})
	return !lost() && c.heldAfter(clock.Now())
}

// lostTo reports whether a rival enters in time. If the holder had not been told by then, although
// it claims to be, that is worse than a lost lock.
func (c *call) lostTo(rival *call, limit time.Duration) bool {
	entered := rival.enters(limit)
	if entered && c.t.subject.Can(subject.Lost) {
		rival.forbidOverlap(c, "after its session had expired")
	}
	return entered
}

// needsLanded leaves the trap out if the client had no connection for the fault to strike.
func (c *client) needsLanded() {
	if !c.Link.Held() {
		c.t.leaveOut("it keeps no connection open that could be forgotten")
	}
}

var shortOutage = trap{
	name: "short-outage", severity: report.Availability, ttl: 10 * time.Second,
	impact: "A restart of etcd or of a balancer that is over in time still costs every holder its lock.",
	why:    "The client gives up at the first error, or pauses too long between two tries: for a whole interval of renewals, or for longer each time.",
	remedy: "Keep trying for as long as the lease lasts, and cap the pause between tries (in gRPC, the connection back-off) well below the TTL.",
	tries:  func(subject.Subject) int { return 2 }, // gRPC's back-off is random.
	script: func(t *trial) history.Judgement {
		a := t.clientWith("A", linked).hold()
		b := t.clientWith("B", patient).waitBehind(a)
		renewed := a.renewal().Sent
		b.staysOut(renewed.Add(t.ttl/5).Sub(clock.Now()), a, "before any fault")
		outage := inject(t, fault.Refuse, "A's link", a.Link)
		// The last fifth is for reconnecting, and for the margin that a sound client keeps to stop its work.
		t.sleep(renewed.Add(t.ttl * 4 / 5).Sub(clock.Now()))
		t.heal("A's link", outage)
		length := history.Seconds(outage.Healed.Sub(outage.Struck))
		if !a.survives(outage.Struck, b) {
			return history.Violated("A lost its lock to an outage of %s, which began with %v of its lease left", length, t.ttl*4/5)
		}
		a.handOverTo(b)
		return history.Held("A kept its lock through an outage of %s", length)
	},
}

// deadConnectionLimit allows for gRPC's own pings, which find a dead connection after 10 s and a time-out.
const deadConnectionLimit = 20 * time.Second

var deadConnection = trap{
	name: "dead-connection", severity: report.Availability, ttl: deadConnectionLimit + 4*time.Second,
	impact: "When a balancer or a firewall forgets its connections, holders lose their locks although etcd can be reached.",
	why:    "A connection that is silent looks like one that is idle, so the client never opens another.",
	remedy: "Turn on gRPC's keepalive pings, or put a time limit on each renewal and reconnect when it passes.",
	variants: always(
		variant{name: "a holder's connections", script: func(t *trial) history.Judgement {
			a := t.clientWith("A", linked).hold()
			b := t.clientWith("B", patient).waitBehind(a)
			forgotten := inject(t, fault.Forget, "A", a.Link)
			if !a.survives(forgotten.Struck, b) {
				return history.Violated("A lost its lock, though new connections worked all along")
			}
			a.needsLanded()
			a.handOverTo(b)
			return history.Held("A kept its lock")
		}},
		variant{name: "a waiter's connections", script: func(t *trial) history.Judgement {
			a := t.client("A").hold()
			b := t.clientWith("B", subject.Options{Linked: true, Params: patient.Params}).waitBehind(a)
			inject(t, fault.Forget, "B", b.Link)
			a.release()
			if limit := deadConnectionLimit + b.slack(); !b.ends(limit) {
				t.severity = report.Liveness
				return history.Violated("B was still waiting %v after A released, though new connections worked", limit)
			}
			if b.needsLanded(); b.Err != nil { // An error is no hang, if the next call works.
				return b.client.ask(t.ctx).entersPromptly("it got an error and asked again")
			}
			return history.Held("B entered")
		}},
	),
	registry: func(t *trial) history.Judgement {
		link, err := t.Link()
		t.must(err)
		follower := t.follower(lab.Via(link.Endpoints()...))
		inject(t, fault.Forget, "the follower", link)
		t.client("B").hold()
		t.severity = report.Liveness
		return t.catchesUp(follower, deadConnectionLimit, "B registered", "A", "B")
	},
}

const (
	stormClients = 24
	// loginTime is about what etcd's default hash of a password costs one core.
	loginTime = 100 * time.Millisecond
)

var loginStorm = trap{
	name: "login-storm", severity: report.Availability, needs: []subject.Ability{subject.Resident, subject.Login},
	ttl: 10 * time.Second, clients: stormClients,
	impact: "When all connections break at once, the clients' own logins keep etcd too busy to renew their leases.",
	why:    "Each new stream logs in, and a client that gives up on a slow login and tries again makes the queue longer for all.",
	remedy: "Have one login under way at a time, wait for it, and reuse the token.",
	cluster: func(config *lab.Config) error {
		config.Passwords, config.BcryptCost = true, 4 // the lowest, since loginQueue stands in for it
		return nil
	},
	script: func(t *trial) history.Judgement {
		t.WatchStalls(t.etcd())
		queue := &loginQueue{t: t}
		var holders []*call
		for i := range stormClients {
			c := t.clientWith(fmt.Sprint("client ", i+1), subject.Options{Linked: true, Hook: queue.hook})
			holders = append(holders, c.on(fmt.Sprintf("%s-%02d", t.name, i)).hold())
		}
		t.events = history.Timeline{} // The steps of two dozen clients would make the timeline unreadable.
		t.calls = nil
		queue.on.Store(true)
		t.mark("all connections", "are reset", report.SpanFault)
		reset, lost := clock.Now(), 0
		for _, holder := range holders {
			holder.Link.Reset()
		}
		for _, holder := range holders {
			if _, renewed := holder.nextRenewal(reset, t.ttl+promptly-clock.Now().Sub(reset)); !renewed || holder.Hold.Err() != nil {
				lost++
			}
		}
		if lost > 0 {
			return history.Violated("%d of %d sessions were lost, after %d logins", lost, stormClients, queue.logins.Load())
		}
		return history.Held("all %d sessions survived, with %d logins", stormClients, queue.logins.Load())
	},
}

// loginQueue stands for an etcd with one core to spare: it serves logins one at a time, also those
// whose clients have given up. Real hashing would make the verdict depend on this machine.
type loginQueue struct {
	t      *trial
	on     atomic.Bool
	logins atomic.Int64

	mu   sync.Mutex
	free clock.Instant
}

func (q *loginQueue) hook(m wire.Message) error {
	if _, isLogin := m.Body.(*pb.AuthenticateRequest); !isLogin || !q.on.Load() {
		return nil
	}
	q.logins.Add(1)
	q.mu.Lock()
	q.free = max(q.free, clock.Now()).Add(loginTime)
	served := q.free
	q.mu.Unlock()
	return await.Sleep(q.t.ctx, served.Sub(clock.Now()))
}

var proxy = trap{
	name: "proxy", severity: report.Availability, needs: []subject.Ability{subject.Names}, ttl: 5 * time.Second, clients: 6, cluster: anyCluster,
	impact: "Behind etcd grpc-proxy, sessions end or calls fail although nothing is wrong.",
	why:    "The proxy answers renewals out of order and on its own schedule, and supports neither progress requests nor every header.",
	remedy: "Match a renewal's reply by its lease ID, and do without what the proxy leaves out.",
	script: func(t *trial) history.Judgement {
		var gateway atomic.Bool
		direct := t.clientWith("a direct client", subject.Options{Hook: func(m wire.Message) error {
			gateway.CompareAndSwap(false, m.Gateway)
			return nil
		}})
		direct.hold().release() // This shows that an error below is the proxy's doing.
		if gateway.Load() {
			t.leaveOut("it uses etcd's HTTP gateway, which the gRPC proxy does not serve")
		}
		options := subject.Options{Via: t.startProxy()}
		options.Pool = subject.NewPool(t.Sandbox, 1, wire.Join(), lab.Via(options.Via...))
		var holders []*call
		for i := range 5 {
			holder := t.clientWith(fmt.Sprint("A", i+1), options).on(fmt.Sprint(t.name, "-", i)).ask(t.ctx)
			if !holder.ends(3*promptly+holder.slack()) || holder.Err != nil {
				return history.Violated("%s could not acquire a free lock through the proxy: %v", holder.who, holder.whyOut())
			}
			holders = append(holders, holder)
		}
		options.Pool = nil
		// If the subject cannot report a loss, only a rival that stays out shows that the holder still holds.
		var rivals []*call
		for i, holder := range holders {
			if i == 0 || !t.subject.Can(subject.Lost) {
				rivals = append(rivals, t.clientWith(fmt.Sprint("B", i+1), options).on(holder.name).waitBehind(holder))
			}
		}
		b := rivals[0]
		holders[0].lostTo(b, 2*t.ttl)
		for i, holder := range holders {
			if holder.Hold.Err() != nil || i < len(rivals) && holder.lostTo(rivals[i], 0) {
				return history.Violated("%s lost its lock within two TTLs, with no fault", holder.who)
			}
		}
		holders[0].release()
		return b.entersPromptly("five sessions had lasted two TTLs and one released")
	},
	registry: func(t *trial) history.Judgement {
		via := t.startProxy()
		follower := t.follower(lab.Via(via...))
		t.clientWith("B", subject.Options{Via: via}).hold()
		t.sleep(2 * t.ttl)
		return t.catchesUp(follower, promptly, "B had been registered for two TTLs", "A", "B")
	},
}

func (t *trial) startProxy() []string {
	t.WatchStalls(t.etcd())
	endpoint, err := t.Lab.StartProxy(t.ctx)
	t.must(err)
	return []string{endpoint}
}
