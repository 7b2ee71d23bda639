package history

import (
	"cmp"
	"fmt"
	"sync"
)

// Entry is one acquisition, as the witness is told of it.
type Entry struct {
	Token int64
	// Joined is the revision at which the contender joined the queue, or 0 if that was not seen.
	Joined int64
	// Shared entries are readers, which may be inside together and in any order among themselves.
	Shared bool
	// Unordered entries had no place of their own in the queue, so their order is not judged.
	Unordered bool
}

// Witness counts who is inside the critical section. Contenders call Enter after they have acquired and
// Leave before they release, so an overlap that it sees is real. It keeps tallies, not events, so
// its size does not grow with the run. The zero Witness is ready.
type Witness struct {
	// Tokenless is set for a lock that gives no tokens, which then need not grow.
	Tokenless bool

	mu               sync.Mutex
	readers, writers int // inside now
	// last is the latest entry whose order is judged.
	last *Entry
	// The highest token and joining revision so far, of anybody and of writers.
	highest, highestWriter Entry
	findings
}

// findings are what a witness has concluded. Those of several names add up.
type findings struct {
	// successions counts the entries that followed another. Of those whose order is judged, there
	// were orderedPairs, and inOrder had joined after the one before.
	entries, successions   int
	orderedPairs, inOrder  int
	mostInside             int
	unseenJoin, overlapped bool
	contended              bool
	staleToken, overtaking string
}

func (f *findings) add(more findings) {
	f.entries, f.successions = f.entries+more.entries, f.successions+more.successions
	f.orderedPairs, f.inOrder = f.orderedPairs+more.orderedPairs, f.inOrder+more.inOrder
	f.mostInside = max(f.mostInside, more.mostInside)
	f.unseenJoin, f.overlapped = f.unseenJoin || more.unseenJoin, f.overlapped || more.overlapped
	f.contended = f.contended || more.contended
	f.staleToken, f.overtaking = cmp.Or(f.staleToken, more.staleToken), cmp.Or(f.overtaking, more.overtaking)
}

// Enter records that a contender is inside, and reports whether mutual exclusion has failed by now.
func (w *Witness) Enter(entry Entry) (violated bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.successions = w.entries
	w.entries++
	if entry.Unordered {
		entry.Joined = 0
	} else {
		w.countOrder(entry)
	}
	if entry.Shared {
		w.readers++
		w.follow(w.highestWriter, entry)
	} else {
		w.writers++
		w.follow(w.highest, entry)
		w.highestWriter.raiseTo(entry)
	}
	w.highest.raiseTo(entry)
	w.mostInside = max(w.mostInside, w.readers+w.writers)
	w.overlapped = w.overlapped || w.readers+w.writers > 1 && Excludes(w.writers == 0, entry.Shared)
	return w.overlapped || w.staleToken != ""
}

func (w *Witness) countOrder(entry Entry) {
	w.unseenJoin = w.unseenJoin || entry.Joined == 0
	if w.last != nil {
		w.orderedPairs++
		if entry.Joined > w.last.Joined || entry.Shared && w.last.Shared {
			w.inOrder++
		}
	}
	w.last = &entry
}

// follow compares an entry with the highest token and joining revision of those that must precede it.
func (w *Witness) follow(earlier, entry Entry) {
	stale := !TokenGrows(earlier.Token, entry.Token, entry.Shared)
	if stale && !w.Tokenless && w.successions > 0 && w.staleToken == "" {
		w.staleToken = fmt.Sprintf("entry %d had token %d, after token %d", w.entries, entry.Token, earlier.Token)
	}
	if !entry.Unordered && entry.Joined <= earlier.Joined && w.overtaking == "" {
		w.overtaking = fmt.Sprintf("one that joined at revision %d entered before one that joined at %d", earlier.Joined, entry.Joined)
	}
}

func (e *Entry) raiseTo(other Entry) {
	e.Token, e.Joined = max(e.Token, other.Token), max(e.Joined, other.Joined)
}

// Leave records that a contender is about to release.
func (w *Witness) Leave(entry Entry) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if entry.Shared {
		w.readers--
	} else {
		w.writers--
	}
}

// MutualExclusion also wants growing tokens, since a short hold leaves little time to see an overlap.
func (w *Witness) MutualExclusion() Judgement {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.overlapped:
		return Violated("%d entries; one that should have been alone was not, with up to %d inside", w.entries, w.mostInside)
	case w.staleToken != "":
		return Violated("%s", w.staleToken)
	case w.successions == 0:
		return Unknown("fewer than two entries")
	case w.mostInside > 1:
		return Held("%d entries, up to %d readers inside, and every writer alone", w.entries, w.mostInside)
	default:
		return Held("%d entries, at most 1 inside", w.entries)
	}
}

// The rest is for when every contender has finished.

// MostInside is the largest number of holders at once.
func (w *Witness) MostInside() int { return w.mostInside }

// Repeated reports whether any entry followed another. Otherwise there was nothing to judge.
func (w *Witness) Repeated() bool { return w.successions > 0 }

// Contended reports whether a writer ever had a rival for its name. Only Names can tell.
func (w *Witness) Contended() bool { return w.contended }

// Ordered reports whether any two entries had places in the queue, so that their order can be judged.
func (w *Witness) Ordered() bool { return w.orderedPairs > 0 }

// FIFOShare is the share of consecutive entries that came in the order in which they had joined.
func (w *Witness) FIFOShare() (share float64, known bool) {
	if w.orderedPairs == 0 || w.unseenJoin {
		return 0, false
	}
	return float64(w.inOrder) / float64(w.orderedPairs), true
}

// FIFO judges whether contenders entered in the order in which they had joined.
func (w *Witness) FIFO() Judgement {
	switch {
	case w.orderedPairs == 0:
		return Unknown("fewer than two entries")
	case w.unseenJoin:
		return Unknown("a contender was not seen joining the queue")
	case w.overtaking != "":
		return Violated("%s", w.overtaking)
	default:
		return Held("%d entries, in the order of joining", w.entries)
	}
}
