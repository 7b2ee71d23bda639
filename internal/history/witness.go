package history

import (
	"fmt"
	"sync"
)

// Entry is one acquisition, as the witness is told of it.
type Entry struct {
	Token int64
	// Joined is the revision at which the contender joined the queue, or 0 if that was not seen.
	Joined int64
}

// Witness stands inside the critical section. Contenders call Enter after they have acquired and
// Leave before they release, so an overlap that it sees is real. It keeps tallies, not events, so
// its size does not grow with the run. The zero Witness is ready.
type Witness struct {
	mu         sync.Mutex
	entries    int
	inside     int
	mostInside int
	last       Entry
	inOrder    int
	unseenJoin bool
	staleToken string
	overtaking string
}

// Enter records that a contender is inside.
func (w *Witness) Enter(entry Entry) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.entries++
	w.inside++
	w.mostInside = max(w.mostInside, w.inside)
	w.unseenJoin = w.unseenJoin || entry.Joined == 0
	if w.entries > 1 {
		w.compare(w.last, entry)
	}
	w.last = entry
}

func (w *Witness) compare(earlier, later Entry) {
	if later.Token <= earlier.Token && w.staleToken == "" {
		w.staleToken = fmt.Sprintf("entry %d had token %d, after token %d", w.entries, later.Token, earlier.Token)
	}
	if later.Joined > earlier.Joined {
		w.inOrder++
	} else if w.overtaking == "" {
		w.overtaking = fmt.Sprintf("one that joined at revision %d entered before one that joined at %d", earlier.Joined, later.Joined)
	}
}

// Leave records that a contender is about to release.
func (w *Witness) Leave() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.inside--
}

// The rest is for when every contender has finished.

// Entries counts the acquisitions.
func (w *Witness) Entries() int { return w.entries }

// MostInside is the largest number of holders at once.
func (w *Witness) MostInside() int { return w.mostInside }

// FIFOShare is the share of consecutive entries that came in the order in which they had joined.
func (w *Witness) FIFOShare() (share float64, known bool) {
	if w.entries < 2 || w.unseenJoin {
		return 0, false
	}
	return float64(w.inOrder) / float64(w.entries-1), true
}

// MutualExclusion also wants growing tokens, since a short hold leaves little time to see an overlap.
func (w *Witness) MutualExclusion() Judgement {
	switch {
	case w.mostInside > 1:
		return Violated("%d entries, up to %d inside at once", w.entries, w.mostInside)
	case w.staleToken != "":
		return Violated("%s", w.staleToken)
	case w.entries < 2:
		return Unknown("fewer than two entries")
	default:
		return Held("%d entries, at most 1 inside", w.entries)
	}
}

// FIFO judges whether contenders entered in the order in which they had joined.
func (w *Witness) FIFO() Judgement {
	switch {
	case w.entries < 2:
		return Unknown("fewer than two entries")
	case w.unseenJoin:
		return Unknown("a contender was not seen joining the queue")
	case w.overtaking != "":
		return Violated("%s", w.overtaking)
	default:
		return Held("%d entries, in the order of joining", w.entries)
	}
}
