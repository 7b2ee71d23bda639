// Package subject has the locks, elections and registries that are put to the test. A subject says
// what it can do, and gives clients that look alike whether it is linked in, a driver, a wrapper or a service.
package subject

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/etcdlab/etcdlab/driver"
	"github.com/etcdlab/etcdlab/report"
)

// Subject is a lock, an election or a registry. All three are acquired and released: to campaign
// or to register is to acquire, and to resign or to withdraw is to release.
type Subject struct {
	Name string
	// Alias is a former name, which flags still accept.
	Alias string
	// Stock marks one of etcd's own recipes.
	Stock bool
	// OnRequest keeps it out of the subjects that run by default.
	OnRequest bool
	Kind      Kind
	Abilities []Ability
	Form      Form
	// Observe is set for a subject that has the ability Observed. It yields the leader, or the sorted
	// addresses of the instances, whenever the subject's own observer is told of a change.
	Observe func(ctx context.Context, via Connection, name string) iter.Seq2[[]string, error]
	// Flaws are the traps and checks that it is known to fail.
	Flaws []string
	// Mistakes are the causes for which the search is known to fail it.
	Mistakes []string
	// Accepted has the failures of the user's baseline, each with its severity: a trap by its name, and
	// a mistake by report.CauseSeparator and its cause.
	Accepted map[string]report.Severity
	// Control marks a subject that is broken on purpose. It meets only the traps that it has to fail.
	Control bool
	// Reaped gives those of its clients that are processes a folder for lease files, on which a reaper runs.
	Reaped bool
	// Flags are the words of a command line that name the subject, if it is not built in.
	Flags []string
	// Caveat names something about how it was given that may be to blame if it fails.
	Caveat string
	// ShortestTTL is the least that it accepts, if it has a minimum of its own.
	ShortestTTL time.Duration
}

// Kind says what a subject is for.
type Kind int

// The kinds. A driver does not say which it is, and counts as a lock.
const (
	Lock Kind = iota
	Election
	Registry
)

// Ability is something that a subject can do besides acquire and release.
type Ability = driver.Ability

// The abilities that a driver can claim.
const (
	Token      = driver.Token
	Lost       = driver.Lost
	Cancel     = driver.Cancel
	Concurrent = driver.Concurrent
	FIFO       = driver.FIFO
	Login      = driver.Login
)

// The abilities that follow from a subject's form, or that only linked-in subjects have.
const (
	// Resident means that a client lives on from one acquisition to the next, and reports its errors.
	Resident Ability = "resident"
	// Endpoints means that a client can be given several, and works if one of them does.
	Endpoints Ability = "endpoints"
	// Probed means that a holder can be asked whether it still holds, and answers by its own clock.
	Probed Ability = "probed"
	// Job means that the work runs in another process than the one that has the lock.
	Job Ability = "job"
	// Family means that its main process can be killed or frozen apart from those that it has started.
	Family Ability = "family"
	// Polled means that a client campaigns for as long as it runs, and is asked now and then whether it leads.
	// So it may lead again after a loss, and all that is known of it is what it was seen to answer.
	Polled Ability = "polled"
	// Names means that its keys follow the name that it is given. Otherwise one cluster has room for only one of its elections.
	Names Ability = "names"
	// Switches means that one client can ask for different names in turn. A copy of a service stays in its election.
	Switches Ability = "switches"
	// Readers means that some holders may share the lock.
	Readers Ability = "readers"
	// Observed means that Subject.Observe is set.
	Observed Ability = "observed"
)

// Can reports whether the subject has all of the abilities.
func (s Subject) Can(abilities ...Ability) bool { return len(s.Lacks(abilities...)) == 0 }

// Lacks returns those of the abilities that the subject does not have.
func (s Subject) Lacks(abilities ...Ability) []Ability {
	return slices.DeleteFunc(slices.Clone(abilities), func(a Ability) bool {
		return slices.Contains(s.Abilities, a) || slices.Contains(s.Form.abilities(), a)
	})
}

// Naming returns the flags with which check names the subject.
func (s Subject) Naming() []string {
	flags := s.Flags
	if flags == nil {
		flags = []string{"--subject", s.Name}
	}
	if s.Reaped {
		return append(slices.Clip(flags), "--reap")
	}
	return flags
}

// HasFlaw reports whether the subject is known to fail a trap or a check.
func (s Subject) HasFlaw(name string) bool { return slices.Contains(s.Flaws, name) }

// Heavy is the most that a driver or a wrapper costs. Only a service that is slow to start costs more.
const Heavy = 8

// Cost is the load of starting one client, counted as a number of child processes, so that the runner
// does not start too many at once. A client that is a goroutine costs nothing.
func (s Subject) Cost() int { return s.Form.cost() }

// TTL returns a default TTL, raised to the shortest that each of the subjects accepts.
func TTL(wanted time.Duration, subjects ...Subject) time.Duration {
	for _, s := range subjects {
		wanted = max(wanted, s.ShortestTTL)
	}
	return wanted
}

// CheckTTL fails if a subject would refuse a TTL, or use a longer one.
func CheckTTL(ttl time.Duration, subjects ...Subject) error {
	for _, s := range subjects {
		if ttl < s.ShortestTTL {
			return fmt.Errorf("%s refuses or raises a TTL of %v; use --ttl %v or more", s.Name, ttl, s.ShortestTTL)
		}
	}
	return nil
}

// Startup is how long the subject takes to acquire a free lock, if it has to be started for that.
func (s Subject) Startup() time.Duration { return s.Form.acquireDelay() }

// Form is how a subject's code is run: a Library, a driver, a wrapper or a service.
type Form interface {
	// open gives a new client its session, and its process if it has one.
	open(context.Context, *Client, Options) error
	abilities() []Ability
	cost() int
	acquireDelay() time.Duration
}
