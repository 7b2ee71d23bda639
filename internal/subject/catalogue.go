package subject

import (
	"slices"

	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

// Catalogue is a list of linked-in subjects.
type Catalogue []Subject

// BuiltIn returns the subjects that come with etcdlab, in the order of the matrix.
func BuiltIn() Catalogue {
	unordered := []Ability{Token, Lost, Cancel, Concurrent}
	queued := []Ability{Token, Lost, Cancel, Concurrent, FIFO}
	candidate := []Ability{Token, Lost, Cancel, Concurrent, FIFO, Observed}
	return Catalogue{
		{Name: "cas", Abilities: unordered, Form: ourLock(func(s *session.Session, name string, p Params) locks.Lock { return locks.NewCAS(s, name, p.Backoff) })},
		{Name: "queue", Abilities: queued, Form: ourLock(func(s *session.Session, name string, _ Params) locks.Lock { return locks.New(s, name) })},
		{Name: "handoff", OnRequest: true, Abilities: queued, Form: ourLock(func(s *session.Session, name string, _ Params) locks.Lock { return locks.NewHandoff(s, name) })},
		{Name: "rw", Abilities: append(slices.Clip(queued), Readers), Form: Library(ourRW)},
		{Name: "mutex", Stock: true, Abilities: queued, Form: stockMutex, Flaws: stockMutexFlaws, Mistakes: stockMutexMistakes},
		broken,
		{Name: "election", Alias: "etcdlab", Kind: Election, Abilities: candidate, Form: Library(ourElection), Observe: ourObserver},
		{Name: "stock", Stock: true, Kind: Election, Abilities: candidate, Form: stockElection, Observe: stockObserver, Flaws: stockElectionFlaws, Mistakes: stockElectionMistakes},
		{Name: "discovery", Kind: Registry, Abilities: []Ability{Observed}, Form: Library(ourRegistry), Observe: ourFollower},
		{Name: "endpoints", Stock: true, Kind: Registry, Abilities: []Ability{Observed}, Form: Library(stockRegistry), Observe: stockFollower, Flaws: stockRegistryFlaws},
	}
}

// Of returns the subjects of one kind, without the control.
func (c Catalogue) Of(kind Kind) Catalogue {
	return slices.DeleteFunc(slices.Clone(c), func(s Subject) bool { return s.Kind != kind || s.Control })
}

// Named returns the subject that has a name or an alias. It panics if there is none, so it is for
// names that a flag has accepted or that stand in the code.
func (c Catalogue) Named(name string) Subject {
	return c[c.index(name)]
}

func (c Catalogue) has(name string) bool { return c.index(name) >= 0 }

func (c Catalogue) index(name string) int {
	return slices.IndexFunc(c, func(s Subject) bool { return s.Name == name || s.Alias == name })
}

// Names returns the subjects' names.
func (c Catalogue) Names() (names []string) {
	for _, s := range c {
		names = append(names, s.Name)
	}
	return names
}

// Defaults returns the subjects that run unless others are named.
func (c Catalogue) Defaults() Catalogue {
	return slices.DeleteFunc(slices.Clone(c), func(s Subject) bool { return s.OnRequest })
}
