package scenarios

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

// subjects are the locks, elections and registries that can be put to the test.
var subjects = []oldSubject{
	{name: "cas", family: lockFamily, join: ourLock(func(s *session.Session, at seat) locks.Lock { return locks.NewCAS(s, at.Name, at.Backoff) })},
	{name: "queue", family: lockFamily, queued: true, join: ourLock(func(s *session.Session, at seat) locks.Lock { return locks.NewQueue(s, at.Name) })},
	{name: "handoff", family: lockFamily, queued: true, join: ourLock(func(s *session.Session, at seat) locks.Lock { return locks.NewHandoff(s, at.Name) })},
	{name: "rw", family: lockFamily, queued: true, shares: true, join: ourRW},
	{name: "mutex", family: lockFamily, queued: true, join: stockMutex,
		flaws: []string{"cut-off", "stuck-waiter", "shared-session", "nested-name", "deadline", "lost-reply", "silent-member"}},
	{name: "wrap", family: wrapFamily},
	{name: "wrap2", family: wrapFamily},
	{name: control, family: controlFamily, join: brokenLock, flaws: []string{"contend"}},
	{name: "etcdlab", alias: "election", family: electionFamily, queued: true, join: ourElection, observe: ourObserver},
	{name: "stock", family: electionFamily, queued: true, join: stockElection, observe: stockObserver,
		flaws: []string{"cut-off", "stuck-waiter", "zombie", "vacancy"}},
	{name: "discovery", family: registryFamily, registry: ourRegistry},
	{name: "endpoints", family: registryFamily, registry: stockRegistry, flaws: []string{"long-outage", "compacted", "stale-member"}},
}

const control subjectName = "broken"

// subject is a lock, an election or a registry. To the experiments the first two are alike: to
// campaign is to acquire, and to resign is to release.
type oldSubject struct {
	name subjectName
	// alias is its name where subjects of all families stand together, if that differs.
	alias  subjectName
	family family
	// queued subjects promise to serve in the order of arrival.
	queued bool
	// shares says that it has readers too.
	shares bool
	// join opens a session, and returns a contender that uses it.
	join func(context.Context, connection, seat) (contender, error)
	// observe yields whether somebody leads, whenever an election's observer is told.
	observe func(context.Context, connection, seat) iter.Seq[bool]
	// registry is set instead of join for service discovery.
	registry registry
	// flaws are the traps that it is known to fall into.
	flaws []string
}

func (s oldSubject) title() subjectName { return cmp.Or(s.alias, s.name) }

type subjectName string

type family int

const (
	lockFamily family = iota
	electionFamily
	registryFamily
	controlFamily
	wrapFamily
)

// verb is what a subject's winner does.
func (f family) verb() string {
	if f == electionFamily {
		return "leads"
	}
	return "holds"
}

// find cannot fail for a name that a flag has accepted.
func (name subjectName) find() oldSubject {
	return subjects[slices.IndexFunc(subjects, func(s oldSubject) bool { return s.name == name })]
}

func (f family) names() []subjectName {
	var names []subjectName
	for _, s := range subjects {
		if s.family == f {
			names = append(names, s.name)
		}
	}
	return names
}
