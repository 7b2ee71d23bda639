package scenarios

import (
	"slices"
	"time"

	"github.com/etcdlab/etcdlab/internal/history"
)

// traps are the ways in which locks, elections and discovery are known to fail, in the order of the matrix.
var traps = []trap{
	contendTrap, longHoldTrap, crashTrap, pauseTrap, cutOffTrap, mixedTrap,
	deadWaiterTrap, stuckWaiterTrap, giveUpTrap, sharedSessionTrap, nestedNameTrap,
	deadlineTrap, lostReplyTrap, lateWatchTrap,
	zombieTrap, vacancyTrap, silentMemberTrap,
	longOutageTrap, compactedTrap, staleMemberTrap,
}

type trapName string

// trap is a small scripted experiment with one right outcome.
type trap struct {
	name    trapName
	applies func(subject) bool
	script  func(*scene) history.Judgement
	// why and remedy are shown with a violation.
	why, remedy string

	// ttl replaces --ttl, if it is set.
	ttl time.Duration
	// variants is how many runs make up one trial, if more than one. runner.Trial.Index tells them apart.
	variants int
	// wrapVariants replaces variants for a wrapper, if it is set.
	wrapVariants int
	// writersOnly keeps a read-write lock's parties from taking turns at being the reader.
	writersOnly bool
	actors      int
	// A trap that does harm gets a cluster of its own.
	harm Harm
}

// longTTL is for traps in which no lease should expire.
const longTTL = time.Minute

func anyLock(s subject) bool     { return s.family == lockFamily }
func queuedLock(s subject) bool  { return anyLock(s) && s.queued }
func isWrapper(s subject) bool   { return s.family == wrapFamily }
func isControl(s subject) bool   { return s.family == controlFamily }
func anyElection(s subject) bool { return s.family == electionFamily }

func either(kinds ...func(subject) bool) func(subject) bool {
	return func(s subject) bool {
		return slices.ContainsFunc(kinds, func(is func(subject) bool) bool { return is(s) })
	}
}
