package history

import (
	"slices"

	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/report"
)

// Promise is something that every lock owes its users.
type Promise struct {
	Name     string
	Severity report.Severity
	// Impact says what it means in production if the promise is broken.
	Impact string
}

// The promises. docs/search.md says when each is broken.
var (
	Exclusion   = Promise{"exclusion", report.Safety, "Two clients do the protected work at once."}
	Notice      = Promise{"notice", report.Safety, "A client goes on working without the lock, and anybody may join it."}
	Tokens      = Promise{"tokens", report.Safety, "A resource that checks tokens refuses the rightful holder, and accepts a stale one."}
	Progress    = Promise{"progress", report.Liveness, "A client waits for good, although the lock is free and etcd is well."}
	CleanUp     = Promise{"clean-up", report.Liveness, "What a client left behind stays in etcd, and can block everybody else."}
	KeepsTenure = Promise{"tenure", report.Availability, "A healthy client loses its lock or its place."}
	Restraint   = Promise{"restraint", report.Availability, "During an outage the clients' retries keep etcd from recovering."}

	Promises = []Promise{Exclusion, Notice, Tokens, Progress, CleanUp, KeepsTenure, Restraint}
)

// Finding is one breach of a promise.
type Finding struct {
	Promise Promise
	Cause   Cause
	// Evidence says in a sentence what was seen.
	Evidence string
	// Certain says that no starved process and no stall of etcd can explain it.
	Certain bool

	// The story is about these calls, keys and messages, and the breach lasted from one instant to another.
	calls    []*Call
	keys     []*KeyLife
	messages []*Message
	from, to clock.Instant
}

// Judge returns the promises that a record shows to be broken, the gravest first, with one finding
// for each cause. It excuses what no client can prevent.
func Judge(r *Record) []Finding {
	var findings []Finding
	for _, f := range slices.Concat(r.exclusion(), r.notice(), r.tokens(), r.progress(), r.leftLeases(), r.tenure(), r.restraint()) {
		if f.Promise.Severity == report.Safety && f.Cause != UnconditionalWrite {
			if write := r.blindWrite(f); write != nil { // After that, the clients act on keys that are not what they take them for.
				f = f.because(UnconditionalWrite, write)
			}
		}
		if !slices.ContainsFunc(findings, func(earlier Finding) bool { return earlier.Cause == f.Cause }) {
			findings = append(findings, f)
		}
	}
	return findings
}

// because gives a finding its cause, and the messages that show it.
func (f Finding) because(cause Cause, messages ...*Message) Finding {
	f.Cause, f.messages = cause, slices.Concat(f.messages, messages)
	return f
}

// Detached returns the finding without what Tell needs, so that keeping it does not keep the whole record.
func (f Finding) Detached() Finding {
	f.calls, f.keys, f.messages = nil, nil, nil
	return f
}
