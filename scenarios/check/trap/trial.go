package trap

import (
	"cmp"
	"context"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/fault"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

// promptly is how long something may take that nothing holds up. Traps that use it run at a TTL
// many times as long, so that waiting for an expiry cannot pass for being prompt.
const promptly = 3 * time.Second

// trial is one run of a script. Like a test, a script does not handle errors: a step that cannot
// be taken ends it, and its verdict is unknown. Only the script's own goroutine may call the methods.
type trial struct {
	*runner.Trial
	ctx     context.Context
	trap    trap
	variant variant
	subject subject.Subject
	ttl     time.Duration
	// name is that of the lock, the election or the service.
	name string

	// recorder is nil where the judge has nothing to say: for a registry, and across a restore.
	recorder *subject.Recorder
	healed   map[*fault.Incident]func(refused ...clock.Instant)

	clients []*client
	calls   []*call
	events  history.Timeline
	// severity replaces the trap's, for a failure of another kind than the trap looks for.
	severity report.Severity
}

// ending is how a step ends its script.
type ending struct {
	history.Judgement
	// leftOut says that the trap cannot land on this subject, for the reason in the evidence.
	leftOut bool
}

// run plays the script, and records its verdict.
func (t *trial) run(expected report.Verdict, repeatCommand string) error {
	end := t.play()
	for _, c := range t.clients {
		if end.Verdict != report.Held {
			_ = c.AwaitInputRead(t.ctx) // A driver that has stopped reading ends t.ctx.
		}
	}
	if err := context.Cause(t.ctx); err != nil {
		return err // Clients that were stopped prove nothing.
	}
	if end.leftOut {
		t.LeaveOut(t.trap.name, end.Evidence)
		return nil
	}
	property := runner.Property{Name: t.trap.name, Severity: cmp.Or(t.severity, t.trap.severity), Repeat: t.Redact(repeatCommand), Log: t.log()}
	if property.Why, property.Remedy = t.trap.why, t.trap.remedy; property.Severity == t.trap.severity {
		property.Impact = t.trap.impact
	}
	timeline := t.consultJudge(&end.Judgement, &property)
	severity := property.Severity
	if accepted, known := t.subject.Accepted[t.trap.name]; known && !severity.Graver(accepted) {
		expected = report.Either
	}
	// The machine may have starved one client alone, which no monitor of ours would notice.
	maybeStarved := end.Verdict == report.Violated && expected == report.Held && severity != report.Safety
	if (end.Verdict == report.Unknown || maybeStarved) && !t.Doubted {
		return runner.Doubt
	}
	if end.Verdict == report.Violated {
		if timeline.Spans == nil {
			for _, call := range t.calls {
				call.draw()
			}
			timeline = t.events.Draw(t.trap.name, clock.Now())
		}
		timeline.Check = t.trap.name
		t.Draw(timeline)
	}
	end.Evidence = t.inContext(end.Judgement)
	t.Check(property, expected, end.Judgement)
	return nil
}

func (t *trial) play() (end ending) {
	defer func() {
		switch reason := recover().(type) {
		case nil:
		case ending:
			end = reason
		default:
			panic(reason)
		}
	}()
	if !t.subject.Can(subject.Names) { // It has a cluster of its own.
		t.WatchStalls(t.etcd())
	}
	t.record()
	return ending{Judgement: t.variant.script(t)}
}

// record begins the record anew, so it has to come before any client.
func (t *trial) record(via ...lab.Option) {
	if t.subject.Kind != subject.Registry {
		t.recorder = subject.NewRecorder(t.subject, t.Sandbox, t.etcd(via...), t.ttl, promptly-runner.SettleTime)
	}
}

func (t *trial) inContext(j history.Judgement) string {
	evidence := j.Evidence
	if t.variant.name != "" {
		evidence = t.variant.name + ": " + evidence
	}
	if t.variant.reader != "" {
		evidence += ", with " + t.variant.reader + " a reader"
	}
	if t.trap.ttl > 0 {
		evidence += fmt.Sprintf(", at a TTL of %gs", t.ttl.Seconds())
	}
	if t.subject.Caveat != "" && j.Verdict != report.Held {
		evidence += "; " + t.subject.Caveat
	}
	return evidence
}

// log returns the last lines that each client logged.
func (t *trial) log() (lines []string) {
	const perClient = 5
	for _, c := range t.clients[:min(len(t.clients), 4)] {
		log := c.Log()
		for _, line := range log[max(0, len(log)-perClient):] {
			lines = append(lines, c.who+": "+line)
		}
	}
	return lines
}

// end ends the script with a verdict.
func (t *trial) end(j history.Judgement) { panic(ending{Judgement: j}) }

// leaveOut ends the script, because the trap cannot land on this subject.
func (t *trial) leaveOut(why string) { panic(ending{history.Judgement{Evidence: why}, true}) }

// must ends the script if a step failed.
func (t *trial) must(err error) {
	if err != nil {
		t.end(history.Unknown("%v", err))
	}
}

func (t *trial) sleep(d time.Duration) { t.must(await.Sleep(t.ctx, d)) }

// within reports whether something happens in time. The clock runs only while etcd answers, and the
// limit grows with the lab's conditions, so that neither is held against the subject.
func (t *trial) within(limit time.Duration, happened <-chan struct{}) bool {
	inTime, err := t.Within(limit+20*t.Lab.Config().Conditions.Commit(), happened)
	t.must(err)
	return inTime
}

// eventually is within, for a condition that has to be asked about.
func (t *trial) eventually(limit time.Duration, condition func() bool) bool {
	for deadline := t.EtcdTime() + limit + 20*t.Lab.Config().Conditions.Commit(); !condition(); t.sleep(25 * time.Millisecond) {
		if t.EtcdTime() > deadline {
			return false
		}
	}
	return true
}

// recovery is how long a subject may take to get over a failed member. etcd itself takes up to five
// election timeouts to end the watches of a member that is cut off.
func (t *trial) recovery() time.Duration { return promptly + 5*t.Lab.Config().Conditions.Election() }

// mark adds a moment to the timeline.
func (t *trial) mark(who, what string, kind report.SpanKind) {
	t.events.Add(history.Step{Who: who, What: what, Kind: kind})
}

// begin adds a state to the timeline, which lasts until who's next step.
func (t *trial) begin(who, what string, kind report.SpanKind) {
	t.events.Add(history.Step{Who: who, What: what, Kind: kind, Lasting: true})
}

// inject strikes a target, which the timeline calls who.
func inject[T any](t *trial, f fault.Fault[T], who string, target T) *fault.Incident {
	healed := t.noteFault(f.Name, who, f.Verb)
	incident, err := f.Inject(t.ctx, target)
	t.must(err)
	t.healed[incident] = healed
	if f.Name == fault.Revoke.Name || f.Name == fault.Kill.Name {
		healed()
	}
	t.events.Add(history.Step{Who: who, What: f.Verb, Kind: report.SpanFault, At: incident.Struck, Lasting: true})
	return incident
}

// heal ends the script if the fault turns out to have missed.
func (t *trial) heal(who string, incident *fault.Incident) {
	t.must(incident.Heal(t.ctx))
	t.healed[incident]()
	t.events.Add(history.Step{Who: who, What: "is back", Kind: report.SpanActive, At: incident.Healed})
}

// etcd returns a client for the script's own requests.
func (t *trial) etcd(options ...lab.Option) *clientv3.Client {
	client, err := t.Connect(append(options, t.Lab.Instrument())...)
	t.must(err)
	return client
}

// roles returns the endpoint of the leader of the trial's own cluster, which will come to no harm, and the followers.
func (t *trial) roles() (leader []string, followers []*lab.Member) {
	member, err := t.Lab.Leader(t.ctx)
	t.must(err)
	t.WatchStalls(t.etcd(lab.Via(member.Endpoint)))
	t.record(lab.Via(member.Endpoint)) // A member that is struck would not tell what becomes of the keys.
	return []string{member.Endpoint}, t.Lab.Followers(member)
}

func endpointsOf(members []*lab.Member) (endpoints []string) {
	for _, m := range members {
		endpoints = append(endpoints, m.Endpoint)
	}
	return endpoints
}

// memberWithID ends the script unless one of the members has the ID.
func (t *trial) memberWithID(members []*lab.Member, id uint64) *lab.Member {
	for _, m := range members {
		if m.ID() == id {
			return m
		}
	}
	t.end(history.Unknown("the subject used a member that it was not given"))
	return nil
}
