// Package trap has small scripted experiments, each of which recreates one way in which locks,
// elections or service discovery fail in the field.
//
// A script acts on its subject from outside only. It accuses a subject of letting two in only if it
// saw them overlap, and it passes a subject only if it saw the right thing happen.
package trap

import (
	"slices"
	"time"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

// traps are in the order of the matrix.
var traps = []trap{
	contend, longHold, crash, pause, cutOff, staleRelease, mixed, deadWaiter, zombie, sharedSession,
	stuckWaiter, giveUp, nestedName, deadline, lostReply, lateWatch, vacancy, stalledFollower, restore,
	silentMember, shortOutage, deadConnection, loginStorm, proxy,
	longOutage, compacted, staleMember, siblingService,
}

// Names returns the names of all traps.
func Names() (names []string) {
	for _, t := range traps {
		names = append(names, t.name)
	}
	return names
}

type trap struct {
	name     string
	severity report.Severity
	// impact, why and remedy are shown with a failure.
	impact, why, remedy string
	// needs are the abilities without which a subject cannot meet the trap.
	needs []subject.Ability
	// ttl replaces --ttl, if it is set. It is raised on a cluster with a long election timeout.
	ttl time.Duration
	// clients is how many a trial opens, if that is more than three, and victims how many of them it strikes.
	clients, victims int
	// cluster is set by a trap that needs a cluster of its own.
	cluster func(*lab.Config) error
	// readers says that a read-write lock also meets the trap with a reader as A, and with one as B.
	readers bool
	// tries is how often each variant runs, if luck plays a part.
	tries func(subject.Subject) int

	// A trap has a script for locks and elections, or named variants of one. It may have one for registries.
	script   script
	variants func(s subject.Subject, others []subject.Subject) []variant
	registry script
}

type script func(*trial) history.Judgement

// variant is one form of a trap.
type variant struct {
	name   string
	script script
	// reader names the client that asks as a reader, if one does.
	reader string
}

// always is for variants that are the same for every subject.
func always(variants ...variant) func(subject.Subject, []subject.Subject) []variant {
	return func(subject.Subject, []subject.Subject) []variant { return variants }
}

// variantsFor returns none if the trap makes no sense for the subject. others are those that it may share a name with.
func (t trap) variantsFor(s subject.Subject, others []subject.Subject) (variants []variant) {
	switch {
	case s.Control && !s.HasFlaw(t.name):
	case s.Kind == subject.Registry && t.registry != nil:
		variants = []variant{{script: t.registry}}
	case s.Kind == subject.Registry:
	case t.variants != nil:
		variants = slices.Clone(t.variants(s, others))
	case t.script != nil:
		variants = []variant{{script: t.script}}
	}
	if t.readers && s.Can(subject.Readers) {
		// A lone reader excludes everybody else, so each script holds with one in either part.
		for _, v := range slices.Clone(variants) {
			variants = append(variants, variant{v.name, v.script, "A"}, variant{v.name, v.script, "B"})
		}
	}
	return variants
}

// longTTL is for traps in which no lease should expire.
const longTTL = time.Minute

func anyCluster(*lab.Config) error { return nil }
